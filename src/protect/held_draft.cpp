#include "protect/held_draft.h"

#include <algorithm>

#include "history/copy.h"
#include "history/drafts/bases.h"
#include "history/drafts/validate.h"
#include "plan/json.h"
#include "plan/names.h"
#include "plan/state_paths.h"
#include "protect/quarantine.h"
#include "sys/error.h"
#include "sys/glob.h"

namespace hutch::protect {
namespace {

using history::Draft;

// Also the folders that it leaves empty.
void remove_from(const Draft& draft, std::string file) {
  if (::unlink(file.c_str()) != 0) return;
  do file = sys::parent_path(file);
  while (sys::is_within(file, draft.upper()) && ::rmdir(file.c_str()) == 0);
}

void discard_if_spent(const Draft& draft) {
  if (!sys::try_lstat(draft.upper()) && !sys::try_lstat(draft.directory + "/replaced")) draft.discard();
}

void note_tree(Draft& draft, const std::string& path) {
  draft.identities[path] = history::Identity::of(sys::try_lstat(sys::join_path(draft.project, path)));
  const std::string held = sys::join_path(draft.upper(), path);
  if (!S_ISDIR(sys::try_lstat(held).value_or(sys::Stat{}).st_mode)) return;
  ::chmod(held.c_str(), 0755);
  for (const auto& entry : sys::try_list_directory(held)) note_tree(draft, sys::join_path(path, entry.name));
}

}  // namespace

sys::Path HeldDraft::list() const {
  return plan::project_state_directory(plan_.state_directory, plan_.project) / "held";
}

std::vector<HeldDraft::Waiting> HeldDraft::find_waiting() const {
  std::multimap<int64_t, Waiting> by_age;
  for (const auto& entry :
       ::access(list().c_str(), R_OK) == 0 ? sys::list_directory(list()) : std::vector<sys::DirectoryEntry>{}) {
    if (!sys::try_lstat(plan::drafts_directory(plan_.state_directory) / entry.name)) {
      ::unlink((list() / entry.name).c_str());
      continue;
    }
    try {
      Draft draft(plan_.state_directory, entry.name, Draft::Access::read);
      draft.load();
      if (draft.held_for != plan_.project.text()) continue;
      const auto changes = history::find_changes(draft);
      history::record_identities(draft, changes);
      for (const auto& change : changes) {
        if (!change.involves_a_file() || history::is_in_conflict(draft, change)) continue;
        const std::string file = sys::join_path(draft.upper(), change.path);
        by_age.emplace(sys::nanoseconds(sys::try_lstat(file).value_or(sys::Stat{}).st_ctim),
                       Waiting{sys::Path(draft.project) / change.path, draft.name, file,
                               !change.drafted || change.draft_is_directory()});
      }
    } catch (const sys::Error&) {
      continue;  // `hutch drafts` says what is wrong with it.
    }
  }
  std::vector<Waiting> found;
  for (auto& [age, waiting] : by_age) found.push_back(std::move(waiting));
  return found;
}

void HeldDraft::continue_from(const Waiting& waiting) {
  continued_.erase(waiting.path);
  if (const auto status = sys::try_lstat(waiting.file)) continued_.emplace(waiting.path, std::pair(waiting, *status));
}

void HeldDraft::release_earlier(const sys::Path& path) try {
  const auto earlier = continued_.extract(path);
  if (!earlier || earlier.mapped().first.draft == name_) return;
  const auto& [waiting, version] = earlier.mapped();
  const Draft draft(plan_.state_directory, waiting.draft, Draft::Access::write);
  // Its run may still be going, and have changed the file again.
  if (!sys::is_same_version(sys::try_lstat(waiting.file).value_or(sys::Stat{}), version)) return;
  remove_from(draft, waiting.file);
  discard_if_spent(draft);
} catch (const sys::Error&) {
  return;  // Both drafts have the path then, and the later one counts.
}

Draft HeldDraft::open() {
  Draft draft(plan_.state_directory, name_, Draft::Access::create);
  if (draft.has_record()) {
    draft.load();
    if (draft.held_for != plan_.project.text() || draft.project != plan_.holding.root.text()) {
      name_ = plan::generate_name(plan_.project);
      return open();
    }
  } else {
    draft.project = plan_.holding.root;
    draft.held_for = plan_.project;
    draft.created = plan::timestamp();
    draft.began = sys::now_nanoseconds();
    draft.protects_git = true;
    draft.save(false);  // So that a failure to fill it leaves a draft that can be read.
  }
  for (const auto& guard : plan_.guards) {
    if (!sys::contains(draft.guards, guard.pattern)) draft.guards.push_back(guard.pattern);
  }
  sys::make_directories(list());
  ::unlink((list() / name_).c_str());
  sys::must("note the draft", ::symlink, draft.project.c_str(), (list() / name_).c_str());
  return draft;
}

// Returns the path's place in the draft, with folders above it and nothing there.
std::string HeldDraft::make_room(Draft& draft, const sys::Path& path) const {
  std::string relative;
  std::string place = draft.upper();
  for (const auto& part : sys::split(sys::relative_path(path, plan_.holding.root), '/')) {
    if (!S_ISDIR(sys::try_lstat(place).value_or(sys::Stat{}).st_mode)) {
      sys::remove_tree(place);
      sys::make_directories(place, 0777);
    }
    if (!relative.empty()) draft.identities.try_emplace(relative);
    relative = sys::join_path(relative, part);
    place = sys::join_path(place, part);
  }
  sys::remove_tree(place);
  return place;
}

void HeldDraft::save(const std::vector<Edit>& edits, int directory) {
  const auto matters = [&](const Edit& edit) {
    return edit.kind != Edit::Kind::forget || saved_.contains(edit.path) || continued_.contains(edit.path);
  };
  if (std::ranges::none_of(edits, matters)) return;
  Draft draft = open();
  for (const auto& edit : edits) {
    if (!matters(edit)) continue;
    const std::string relative = sys::relative_path(edit.path, plan_.holding.root);
    if (edit.kind == Edit::Kind::forget) {
      if (sys::try_open_exact(sys::parent_path(sys::join_path(draft.upper(), relative)), O_PATH))
        remove_from(draft, sys::join_path(draft.upper(), relative));
      saved_.erase(edit.path);
      continue;
    }
    draft.identities[relative] = history::Identity::of(edit.host);
    // A file has taken its folder's place, which removes it too.
    const auto is_above = [&](const Edit& other) {
      return other.kind == Edit::Kind::write && other.path != edit.path && edit.path.is_within(other.path);
    };
    if (edit.kind == Edit::Kind::remove && std::ranges::any_of(edits, is_above)) continue;
    const std::string place = make_room(draft, edit.path);
    edit.kind == Edit::Kind::write ? history::copy_entry(directory, edit.source, AT_FDCWD, place, false)
                                   : static_cast<void>(sys::must("note a removal", ::mkfifo, place.c_str(), 0600));
    saved_.insert(edit.path);
  }
  history::Bases(draft).keep();
  draft.save(false);
  for (const auto& edit : edits) release_earlier(edit.path);
  discard_if_spent(draft);
}

bool HeldDraft::can_take(const sys::Path& path) const {
  return !plan_.holding.root.empty() && path.is_within(plan_.holding.root);
}

void HeldDraft::take(const sys::Path& path, const std::function<void()>& refill) {
  Draft draft = open();
  draft.guards.push_back(sys::escape_glob(path));
  const std::string relative = sys::relative_path(path, plan_.holding.root);
  if (sys::try_lstat(sys::join_path(draft.upper(), relative))) throw sys::Error("the draft has that path already");
  draft.save();  // First, so that no crash leaves the file where nothing lists it.
  move_away(path, make_room(draft, path));
  refill();
  note_tree(draft, relative);
  draft.save();
}

sys::Paths HeldDraft::saved() const {
  const sys::Path upper = plan::drafts_directory(plan_.state_directory) / name_ / "upper";
  sys::Paths found;
  std::ranges::copy_if(saved_, std::back_inserter(found), [&](const sys::Path& path) {
    return sys::try_lstat(path.moved(plan_.holding.root, upper)).has_value();
  });
  return found;
}

std::string HeldDraft::landing(const sys::Paths& paths) const {
  // `apply` reads a relative path from the caller's directory, if that is in the draft's root.
  const bool is_at_top = plan_.process.directory == plan_.holding.root;
  Strings words{"hutch", "apply", name_};
  for (const auto& path : paths) {
    const std::string relative = sys::relative_path(path, plan_.holding.root);
    words.push_back(is_at_top && !relative.starts_with('-') ? relative : path.text());
  }
  return sys::shell_words(words);
}

}  // namespace hutch::protect
