#include "changes/watch/held_draft.h"

#include "changes/sources/migration.h"
#include "changes/sources/overlay.h"
#include "ipc/engine.h"
#include "plan/json.h"
#include "plan/names.h"
#include "plan/report.h"
#include "plan/state_paths.h"
#include "sys/copy.h"
#include "sys/error.h"
#include "sys/format.h"
#include "sys/walk.h"

namespace hutch::changes {
namespace {

// Also the folders that it leaves empty.
void remove_from(const Draft& draft, const std::string& path) {
  std::string file = draft.upper_of(path);
  if (!sys::try_open_exact(sys::parent_path(file), O_PATH) || ::unlink(file.c_str()) != 0) return;
  do file = sys::parent_path(file);
  while (file != draft.directory && ::rmdir(file.c_str()) == 0);
}

void save_or_discard(ContentStore& store, Draft& draft, const Entries& bases) {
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
void note_base(ContentStore& store, Entries& bases, const std::string& path, const HeldDraft::Edit& edit) {
  const auto now = sys::try_lstat(edit.path);
  if (!edit.host || S_ISDIR(edit.host->st_mode)) {
    bases.erase(path);
  } else if (now && sys::is_same_version(*now, *edit.host)) {
    bases[path] = store.add(Entry::at(edit.path));
  } else {
    bases.try_emplace(path, Entry{.mode = edit.host->st_mode, .gap = Gap::changing});
  }
}

}  // namespace

// A draft's run has that name for its own.
HeldDraft::HeldDraft(const ipc::WatchRun& run)
    : run_(run), project_(run.coverage.project), name_(run.is_draft ? plan::generate_name(project_) : run.name) {}

sys::Path HeldDraft::list() const { return plan::held_list(run_.state_directory, project_); }

std::vector<HeldDraft::Waiting> HeldDraft::find_waiting() const {
  std::multimap<int64_t, Waiting> by_age;
  for (const auto& entry : sys::try_list_directory(list())) {
    if (!sys::try_lstat(plan::drafts_directory(run_.state_directory) / entry.name)) {
      ::unlink((list() / entry.name).c_str());
      continue;
    }
    try {
      Draft draft(run_.state_directory, entry.name, Draft::Access::read);
      draft.load();
      if (!draft.is_held || draft.project != project_.text()) continue;
      ContentStore store(run_.state_directory, project_);
      open_draft(store, draft);
      for (const auto& [path, before, after] : Overlay(store, draft).pending()) {
        const Entry host = Entry::at(draft.host_of(path));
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

void HeldDraft::release_earlier(ContentStore& store, const Edit& edit) try {
  const auto earlier = continued_.extract(edit.path);
  if (!earlier || earlier.mapped().first.draft == name_) return;
  const auto& [waiting, version] = earlier.mapped();
  Draft draft(run_.state_directory, waiting.draft, Draft::Access::write);
  draft.load();
  // Its run may still be going, and have changed the file again.
  if (!sys::is_same_version(sys::try_lstat(waiting.file).value_or(sys::Stat{}), version)) return;
  const std::string path = draft.path_of(edit.path);
  Entries bases = draft.read_bases(store);
  const Entry held = Entry::at(waiting.file);
  // This run has dropped the change, as `git clean` does, so the earlier draft has the only copy.
  if (edit.kind != Edit::Kind::write && held.is_file() && !store.are_same(held, Entry::at(edit.path))) {
    draft.superseded.push_back(path);
  } else {
    remove_from(draft, path);
    bases.erase(path);
  }
  save_or_discard(store, draft, bases);
  const auto is_superseded = [&](const Change& change) { return sys::contains(draft.superseded, change.path); };
  if (draft.has_record() && std::ranges::all_of(Overlay(store, draft).pending(), is_superseded))
    withdraw_held(store, draft.name);
} catch (const sys::Error&) {
  return;  // Both drafts have the path then, and the later one counts.
}

Draft HeldDraft::open(ContentStore& store) {
  Draft draft(run_.state_directory, name_, Draft::Access::create);
  if (draft.has_record()) {
    draft.load();
    if (!draft.is_held || draft.project != project_.text()) {
      name_ = plan::generate_name(project_);
      return open(store);
    }
    open_draft(store, draft);
  } else {
    draft.is_held = true;
    draft.created = plan::timestamp();
  }
  ipc::Coverage coverage = run_.coverage;
  coverage.guards.insert(coverage.guards.end(), protected_.begin(), protected_.end());
  protected_.clear();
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

void HeldDraft::save(const std::vector<Edit>& edits) {
  const auto matters = [&](const Edit& edit) {
    return edit.kind != Edit::Kind::forget || saved_.contains(edit.path) || continued_.contains(edit.path);
  };
  if (std::ranges::none_of(edits, matters)) return;
  ContentStore store(run_.state_directory, project_);
  Draft draft = open(store);
  Entries bases = draft.read_bases(store);
  for (const auto& edit : edits) {
    if (!matters(edit)) continue;
    const std::string path = draft.path_of(edit.path);
    std::erase(draft.superseded, path);
    edit.kind == Edit::Kind::write ? sys::copy_tree(edit.directory, edit.source, AT_FDCWD, make_room(draft, path))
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

Strings HeldDraft::take(const sys::Paths& paths, const std::function<void()>& refill) {
  ContentStore store(run_.state_directory, project_);
  for (const auto& path : paths) protect(path);
  Draft draft = open(store);  // First, so that no crash leaves a file where nothing lists it.
  Strings kept_apart;
  for (const auto& path : paths) {
    const std::string relative = draft.path_of(path);
    if (const std::string earlier = draft.upper_of(relative); sys::try_lstat(earlier)) {
      const std::string folder = draft.directory + "/replaced/" + plan::generate_name("earlier");
      sys::make_directories(folder);
      sys::move_tree(AT_FDCWD, earlier, AT_FDCWD, folder + "/" + path.name());
    }
    const sys::Fd parent = sys::open_exact(path.parent(), O_PATH | O_DIRECTORY);
    // A running command may have it open, and must not get to write in the draft.
    const std::string moved = draft.directory + "/replaced/" + plan::generate_name("taken");
    sys::make_directories(sys::parent_path(moved));
    sys::move_tree(parent.get(), path.name(), AT_FDCWD, moved);
    if (has_ended) {
      sys::move_tree(AT_FDCWD, moved, AT_FDCWD, make_room(draft, relative));
    } else {
      // It could still move a masked file's folder in there, but can't rename the file.
      bool has_skipped = false;
      const auto may_be_concealed = [&](const std::string& inner) {
        const auto is_named_so = [&](const plan::MountStep& step) {
          return conceals(step) && step.target.name() == sys::base_name(inner);
        };
        return std::ranges::any_of(run_.steps, is_named_so) && (has_skipped = true);
      };
      sys::copy_tree(AT_FDCWD, moved, AT_FDCWD, make_room(draft, relative), {.skips = may_be_concealed});
      has_skipped ? kept_apart.push_back(moved) : sys::remove_tree(moved);
    }
    ::rmdir(sys::parent_path(moved).c_str());
  }
  refill();
  Entries bases = draft.read_bases(store);
  for (const auto& path : paths) {
    if (const Entry rest = Entry::at(path); rest.is_file()) bases[draft.path_of(path)] = store.add(rest);
  }
  draft.set_bases(store, bases);
  draft.save(false);
  return kept_apart;
}

bool HeldDraft::has_saved_within(const sys::Path& top) const {
  const auto is_within = [&](const sys::Path& path) { return path.is_within(top); };
  return std::ranges::any_of(saved_, is_within) ||
         std::ranges::any_of(continued_, is_within, [](const auto& entry) { return entry.first; });
}

std::string HeldDraft::how_to_land(const std::string& what_was, const sys::Path& path) const {
  return sys::format("{} moved to a draft; if you made it, or once you have read `hutch diff {}`: {}", what_was,
                     sys::shell_word(name_), landing({path}));
}

sys::Paths HeldDraft::saved() const {
  sys::Paths found = saved_.empty() ? sys::Paths{} : pending();
  std::erase_if(found, [&](const sys::Path& path) { return !saved_.contains(path); });
  return found;
}

sys::Paths HeldDraft::pending() const try {
  Draft draft(run_.state_directory, name_, Draft::Access::read);
  draft.load();
  ContentStore store(run_.state_directory, project_);
  sys::Paths found;
  for (const auto& change : Overlay(store, draft).pending()) {
    if (!change.after.is_directory() || saved_.contains(sys::Path(draft.host_of(change.path))))
      found.emplace_back(draft.host_of(change.path));
  }
  return found;
} catch (const sys::Error&) {
  return {};  // It has been discarded.
}

std::string HeldDraft::landing(const sys::Paths& paths) const {
  // `apply` reads a relative path from the caller's directory, if that is in the project.
  constexpr size_t most_named = 20;
  if (paths.size() > most_named) return "hutch apply -i " + sys::shell_word(name_);
  Strings words{"hutch", "apply", name_};
  for (const auto& path : paths) {
    const bool is_near = run_.directory == project_ && path.is_within(project_);
    const std::string relative = is_near ? sys::relative_path(path, project_) : path.text();
    words.push_back(relative.starts_with('-') ? path.text() : relative);
  }
  return sys::shell_words(words);
}

}  // namespace hutch::changes
