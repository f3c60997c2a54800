#include "images/stack.h"

#include <algorithm>

#include "images/at_rest.h"
#include "images/root_copies.h"
#include "images/store.h"
#include "images/store_copies.h"
#include "plan/stack_paths.h"
#include "sys/copy.h"
#include "sys/error.h"

namespace hutch::images {
namespace {

// Its change time is when the draft got its store from the project.
constexpr const char* store_start_mark = "store-start";

sys::Paths roots_in_stack(const sys::Path& stack) {
  const sys::Path folder = plan::root_changes_directory(stack);
  sys::Paths roots;
  for (const auto& key : plan::encoded_names_in(folder)) roots.push_back(folder / plan::encode_as_path(key));
  return roots;
}

}  // namespace

Stack::Stack(sys::Path state_directory, const std::string& project, std::string draft)
    : directory(plan::stack_directory(state_directory, draft)),
      project_containers(
          plan::containers_directory(plan::project_state_directory(state_directory, sys::Path(project)))),
      project_roots(plan::root_changes_directory(project_containers.parent())),
      state_directory_(std::move(state_directory)),
      draft_(std::move(draft)) {}

std::string Stack::own_work() const {
  Strings kinds;
  const auto start = sys::try_lstat(directory / store_start_mark);
  if (has_store_changed(plan::store_in(directory), start ? sys::nanoseconds(start->st_ctim) : 0))
    kinds.emplace_back("containers, images and volumes");
  const auto is_changed = [](const sys::Path& root) { return !sys::list_directory(root / "upper").empty(); };
  if (std::ranges::any_of(roots_in_stack(directory), is_changed)) kinds.emplace_back("changes by root");
  return sys::join(kinds, " and its ");
}

Strings Stack::provide(const plan::DraftedState& part) const {
  if (part.own == plan::store_in(directory)) return sys::try_lstat(part.own) ? Strings{} : start_store(part.shared);
  // An overlay that was not synced is refused a second mount for as long as this is there.
  sys::remove_tree(part.own / "work");
  for (const char* name : {"work", "upper"}) sys::make_directories(part.own / name);
  sys::must("prepare the draft", ::chmod, (part.own / "upper").c_str(), 0755);
  return sys::try_lstat(part.own / "base") ? Strings{} : start_root(part.shared, part.own);
}

Strings Stack::start_store(const sys::Path& from) const {
  const sys::Path unfinished = directory / "unfinished";
  const SharedLayers shared(project_containers);
  sys::remove_tree(unfinished);
  sys::make_directories(unfinished);
  shared.admit(draft_);
  Strings notes;
  bool has_shared_more = false;
  if (sys::try_lstat(from)) {
    const StoreUse use = use_of_store(shared);
    has_shared_more = use != StoreUse::by_earlier_release && share_layers(from, "", shared);
    const StoreGaps gaps = copy_store(from, unfinished, use != StoreUse::none);
    if (gaps.volume) {
      notes.push_back(
          sys::format("the draft starts with empty volumes, since another run keeps writing to the volume {}; "
                      "for a draft with the project's, stop that run's containers first",
                      *gaps.volume));
    }
    if (gaps.container_files) {
      notes.emplace_back(
          "the draft's containers start as their images are, since one of the project's keeps writing to its own "
          "files");
    }
  }
  for (const auto& name : shared_layers_of(unfinished)) shared.hold(draft_, name);
  sys::replace_file(directory / store_start_mark, "", false);
  sys::must("prepare the draft", ::rename, unfinished.c_str(), plan::store_in(directory).c_str());
  if (has_shared_more) shared.collect(state_directory_);
  return notes;
}

Strings Stack::start_root(const sys::Path& from, const sys::Path& own) const {
  const SharedLayers shared(project_containers);
  shared.admit(draft_);
  const RootCopy copy = copy_root(from, shared);
  if (copy.directory.empty()) {
    sys::make_directories(own / "base", 0755);
    return {};
  }
  shared.hold(draft_, copy.directory.name());
  sys::must("prepare the draft", ::symlink, (copy.directory / "upper").c_str(), (own / "base").c_str());
  if (copy.is_new) shared.collect(state_directory_);
  if (!copy.unsettled) return {};
  return {sys::format(
      "another run is root and keeps writing to {}, so the draft may have its work half done; a draft that starts "
      "after it has all of it",
      sys::Path("/") / *copy.unsettled)};
}

void Stack::hold_layers(const std::string& draft, const SharedLayers& shared) const {
  const sys::Path stack = plan::stack_directory(state_directory_, draft);
  for (const auto& name : shared_layers_of(plan::store_in(stack))) shared.hold(draft, name);
  for (const auto& root : roots_in_stack(stack)) {
    if (const auto base = sys::read_link(root / "base")) shared.hold(draft, sys::Path(*base).parent().name());
  }
}

void Stack::copy_to(const std::string& other_draft, bool is_live) const {
  if (!exists()) return;
  const sys::Path other = plan::stack_directory(state_directory_, other_draft);
  sys::make_directories(other);
  SharedLayers(project_containers).admit(other_draft);
  if (const sys::Path store = plan::store_in(directory); sys::try_lstat(store)) {
    // A live draft could write to a layer that it has open, wherever that is moved.
    if (!is_live) share_layers(store, draft_, SharedLayers(project_containers));
    const StoreGaps gaps = copy_store(store, plan::store_in(other), is_live);
    if (gaps.volume) refuse_copy("the volume " + *gaps.volume);
    if (gaps.container_files) refuse_copy("a container's own files");
  }
  for (const auto& root : roots_in_stack(directory)) {
    const sys::Path place = root.moved(directory, other);
    const auto copy = [&] {
      sys::remove_tree(place);
      sys::make_directories(place);
      for (const char* name : {"upper", "base"}) {
        if (sys::try_lstat(root / name))
          sys::copy_tree(AT_FDCWD, root / name, AT_FDCWD, place / name, {.keeps_owners = true});
      }
    };
    if (!is_live) {
      copy();
    } else if (const auto busy = copy_at_rest({.top = root / "upper"}, copy)) {
      refuse_copy(sys::Path("/") / *busy);
    }
  }
  hold_layers(other_draft, SharedLayers(project_containers));
}

void Stack::refuse_copy(const std::string& busy) const {
  throw sys::Error(sys::format("the draft {} keeps writing to {}, so a copy could be damaged; stop what does that, "
                               "such as a database, or run `hutch stop {}`",
                               draft_, busy, sys::shell_word(draft_)),
                   EAGAIN);
}

void Stack::release() const {
  if (sys::try_lstat(project_containers)) SharedLayers(project_containers).collect(state_directory_);
}

}  // namespace hutch::images
