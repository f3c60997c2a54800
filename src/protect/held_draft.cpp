#include "protect/held_draft.h"

#include "changes/sources/migration.h"
#include "changes/sources/overlay.h"
#include "ipc/engine.h"
#include "plan/json.h"
#include "plan/names.h"
#include "plan/report.h"
#include "plan/state_paths.h"
#include "protect/quarantine.h"
#include "sys/copy.h"
#include "sys/error.h"
#include "sys/format.h"
#include "sys/walk.h"

namespace hutch::protect {
namespace {

using changes::Draft;

// Also the folders that it leaves empty.
void remove_from(const Draft& draft, const std::string& path) {
  std::string file = draft.upper_of(path);
  if (!sys::try_open_exact(sys::parent_path(file), O_PATH) || ::unlink(file.c_str()) != 0) return;
  do file = sys::parent_path(file);
  while (file != draft.directory && ::rmdir(file.c_str()) == 0);
}

void save_or_discard(changes::ContentStore& store, Draft& draft, const changes::Entries& bases) {
  draft.set_bases(store, bases);
  draft.save(false);
  const auto has = [&](const char* name) { return !sys::list_directory(draft.directory + name).empty(); };
  if (bases.empty() && !has("/upper") && !has("/outside") && !has("/replaced") && !has("/applied")) draft.discard();
}

// Returns the path's place in the draft, with folders above it and nothing there.
std::string make_room(const Draft& draft, const std::string& path) {
  std::string place = draft.directory;
  for (const auto& part : sys::split(sys::relative_path(draft.upper_of(path), draft.directory), '/')) {
    if (!S_ISDIR(sys::try_lstat(place).value_or(sys::Stat{}).st_mode)) {
      sys::remove_tree(place);
      sys::make_directories(place, 0777);
    }
    place = sys::join_path(place, part);
  }
  sys::remove_tree(place);
  return place;
}

// What the command's change started from. If the host has changed that since, it is lost unless it was noted before.
void note_base(changes::ContentStore& store, changes::Entries& bases, const std::string& path,
               const HeldDraft::Edit& edit) {
  const auto now = sys::try_lstat(edit.path);
  if (!edit.host || S_ISDIR(edit.host->st_mode)) {
    bases.erase(path);
  } else if (now && sys::is_same_version(*now, *edit.host)) {
    bases[path] = store.add(changes::Entry::at(edit.path));
  } else {
    bases.try_emplace(path, changes::Entry{.mode = edit.host->st_mode, .gap = changes::Gap::changing});
  }
}

}  // namespace

sys::Path HeldDraft::list() const { return plan::held_list(plan_.state_directory, plan_.project); }

std::vector<HeldDraft::Waiting> HeldDraft::find_waiting() const {
  std::multimap<int64_t, Waiting> by_age;
  for (const auto& entry : sys::try_list_directory(list())) {
    if (!sys::try_lstat(plan::drafts_directory(plan_.state_directory) / entry.name)) {
      ::unlink((list() / entry.name).c_str());
      continue;
    }
    try {
      Draft draft(plan_.state_directory, entry.name, Draft::Access::read);
      draft.load();
      if (!draft.is_held || draft.project != plan_.project.text()) continue;
      changes::ContentStore store(plan_.state_directory, plan_.project);
      changes::open_draft(store, draft);
      for (const auto& [path, before, after] : changes::Overlay(store, draft).pending()) {
        const changes::Entry host = changes::Entry::at(draft.host_of(path));
        if (sys::contains(draft.superseded, path) || (!host.is_directory() && !store.are_same(host, before))) continue;
        by_age.emplace(after.is_regular() ? after.changed : draft.began,
                       Waiting{sys::Path(draft.host_of(path)), draft.name, draft.upper_of(path), !after.exists()});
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
  continued_.insert_or_assign(waiting.path, std::pair(waiting, sys::try_lstat(waiting.file).value_or(sys::Stat{})));
}

void HeldDraft::release_earlier(changes::ContentStore& store, const Edit& edit) try {
  const auto earlier = continued_.extract(edit.path);
  if (!earlier || earlier.mapped().first.draft == name_) return;
  const auto& [waiting, version] = earlier.mapped();
  Draft draft(plan_.state_directory, waiting.draft, Draft::Access::write);
  draft.load();
  // Its run may still be going, and have changed the file again.
  if (!sys::is_same_version(sys::try_lstat(waiting.file).value_or(sys::Stat{}), version)) return;
  const std::string path = draft.path_of(edit.path);
  changes::Entries bases = draft.read_bases(store);
  const changes::Entry held = changes::Entry::at(waiting.file);
  // This run has dropped the change, as `git clean` does, so the earlier draft has the only copy.
  if (edit.kind != Edit::Kind::write && held.is_file() && !store.are_same(held, changes::Entry::at(edit.path))) {
    draft.superseded.push_back(path);
  } else {
    remove_from(draft, path);
    bases.erase(path);
  }
  save_or_discard(store, draft, bases);
  const auto is_superseded = [&](const changes::Change& change) {
    return sys::contains(draft.superseded, change.path);
  };
  if (draft.has_record() && std::ranges::all_of(changes::Overlay(store, draft).pending(), is_superseded))
    changes::withdraw_held(store, draft.name);
} catch (const sys::Error&) {
  return;  // Both drafts have the path then, and the later one counts.
}

Draft HeldDraft::open(changes::ContentStore& store) {
  Draft draft(plan_.state_directory, name_, Draft::Access::create);
  if (draft.has_record()) {
    draft.load();
    if (!draft.is_held || draft.project != plan_.project.text()) {
      name_ = plan::generate_name(plan_.project);
      return open(store);
    }
    changes::open_draft(store, draft);
  } else {
    draft.is_held = true;
    draft.created = plan::timestamp();
  }
  ipc::Coverage coverage = ipc::Coverage::of(plan_);
  coverage.unguarded.clear();
  coverage.protects_git = true;
  draft.follow(coverage);
  draft.began = sys::now_nanoseconds();
  draft.is_applied = false;
  draft.save(false);  // So that a failure to fill it leaves a draft that can be read.
  store.note_draft(name_);
  sys::make_directories(list());
  ::unlink((list() / name_).c_str());
  sys::must("note the draft", ::symlink, draft.project.c_str(), (list() / name_).c_str());
  return draft;
}

void HeldDraft::save(const std::vector<Edit>& edits, int directory) {
  const auto matters = [&](const Edit& edit) {
    return edit.kind != Edit::Kind::forget || saved_.contains(edit.path) || continued_.contains(edit.path);
  };
  if (std::ranges::none_of(edits, matters)) return;
  changes::ContentStore store(plan_.state_directory, plan_.project);
  Draft draft = open(store);
  changes::Entries bases = draft.read_bases(store);
  for (const auto& edit : edits) {
    if (!matters(edit)) continue;
    const std::string path = draft.path_of(edit.path);
    std::erase(draft.superseded, path);
    edit.kind == Edit::Kind::write ? sys::copy_tree(directory, edit.source, AT_FDCWD, make_room(draft, path))
                                   : remove_from(draft, path);
    if (edit.kind == Edit::Kind::forget) {
      bases.erase(path);
      saved_.erase(edit.path);
    } else {
      note_base(store, bases, path, edit);
      saved_.insert(edit.path);
    }
  }
  save_or_discard(store, draft, bases);
  for (const auto& edit : edits) release_earlier(store, edit);
}

bool HeldDraft::can_take(const sys::Path& path) const {
  return !plan_.holding.root.empty() &&
         (path.is_within(plan_.project) ||
          (!plan_.outside_git_directory.empty() && path.is_within(plan_.outside_git_directory)) ||
          (path.is_within(plan_.holding.root) &&
           std::ranges::any_of(plan_.writable, [&](const auto& place) { return path.is_within(place); })));
}

void HeldDraft::take(const sys::Path& path, const std::function<void()>& refill) {
  changes::ContentStore store(plan_.state_directory, plan_.project);
  Draft draft = open(store);
  draft.guards.push_back(sys::escape_glob(path));
  const std::string relative = draft.path_of(path);
  if (sys::try_lstat(draft.upper_of(relative))) throw sys::Error("the draft has that path already");
  draft.save();  // First, so that no crash leaves the file where nothing lists it.
  move_away(path, make_room(draft, relative));
  refill();
  const auto unlock = [](const sys::Found& found) {
    return found.is_directory() && ::fchmodat(found.parent, found.name.c_str(), 0755, 0) == 0;
  };
  sys::Walker{.visit = unlock}.walk(AT_FDCWD, draft.upper_of(relative), relative);
  changes::Entries bases = draft.read_bases(store);
  if (const changes::Entry rest = changes::Entry::at(path); rest.exists()) bases[relative] = store.add(rest);
  draft.set_bases(store, bases);
  draft.save();
}

sys::Paths HeldDraft::saved() const try {
  if (saved_.empty()) return {};
  Draft draft(plan_.state_directory, name_, Draft::Access::read);
  draft.load();
  changes::ContentStore store(plan_.state_directory, plan_.project);
  sys::Paths found;
  for (const auto& change : changes::Overlay(store, draft).pending()) {
    if (const sys::Path path(draft.host_of(change.path)); saved_.contains(path)) found.push_back(path);
  }
  return found;
} catch (const sys::Error&) {
  return {};  // It has been discarded.
}

std::string HeldDraft::landing(const sys::Paths& paths) const {
  // `apply` reads a relative path from the caller's directory, if that is in the project.
  Strings words{"hutch", "apply", name_};
  for (const auto& path : paths) {
    const bool is_near = plan_.process.directory == plan_.project && path.is_within(plan_.project);
    const std::string relative = is_near ? sys::relative_path(path, plan_.project) : path.text();
    words.push_back(relative.starts_with('-') ? path.text() : relative);
  }
  return sys::shell_words(words);
}

}  // namespace hutch::protect
