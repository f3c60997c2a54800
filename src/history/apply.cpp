#include "history/apply.h"

#include <algorithm>
#include <cstdio>
#include <ranges>

#include "history/copy.h"
#include "history/validate.h"
#include "plan/names.h"
#include "sys/error.h"
#include "sys/process.h"

namespace hutch::history {
namespace {

constexpr size_t most_single_syncs = 200;  // Beyond this, one sync of the file system is faster.

// Every step can be repeated, and none follows a link.
class Lander {
 public:
  Lander(const Draft& draft, std::vector<Change> changes)
      : draft_(draft),
        changes_(std::move(changes)),
        sync_each_(changes_.size() <= most_single_syncs),
        project_(sys::open_exact(draft.project, O_RDONLY | O_DIRECTORY)),
        upper_(sys::open_file(draft.upper(), O_RDONLY | O_DIRECTORY)) {}

  // Copies, not links: a link would change the time that shows whether the host touched a file.
  bool keep_replaced(const std::string& destination) const {
    bool any = false;
    for (const auto& change : changes_) {
      if (!change.host || !(S_ISREG(change.host->st_mode) || S_ISLNK(change.host->st_mode))) continue;
      const std::string copy = sys::format("{}/{}", destination, change.path);
      sys::make_directories(sys::parent_path(copy));
      copy_entry(project_.get(), change.path, AT_FDCWD, copy, sync_each_);
      any = true;
    }
    if (!sync_each_) sys::must("save the replaced files", ::syncfs, upper_.get());
    return any;
  }

  void land() {
    for (const auto& change : std::views::reverse(changes_)) {
      if (change.host && (!change.drafted || change.host_is_directory() != change.draft_is_directory())) remove(change);
    }
    // Git's objects go first, so that no ref ever names a missing one.
    std::ranges::stable_partition(changes_, [](const Change& change) {
      return change.draft_is_directory() || change.path.starts_with(".git/objects/");
    });
    for (const auto& change : changes_) {
      if (change.drafted) create(change, *change.drafted);
    }
    for (const auto& path : sync_each_ ? touched_ : std::set<std::string>{}) {
      if (const sys::Fd directory = sys::try_open(project_.get(), path, O_RDONLY | O_DIRECTORY))
        sys::must("save " + path, ::fsync, directory.get());
    }
    if (!sync_each_) sys::must("save the project", ::syncfs, project_.get());
  }

 private:
  sys::Fd parent_of(const Change& change) {
    return sys::open_exact(*touched_.insert(sys::parent_path(change.path)).first, O_PATH | O_DIRECTORY, 0,
                           project_.get());
  }

  void remove(const Change& change) {
    sys::must("remove " + change.path, ::unlinkat, parent_of(change).get(), sys::base_name(change.path).c_str(),
              change.host_is_directory() ? AT_REMOVEDIR : 0);
  }

  void create(const Change& change, const sys::Stat& drafted) {
    const sys::Fd parent = parent_of(change);
    const std::string name = sys::base_name(change.path);
    if (change.draft_is_directory()) {
      if (!change.host_is_directory())
        sys::must("create " + change.path, ::mkdirat, parent.get(), name.c_str(), drafted.st_mode & 07777);
      sys::must("set the mode of " + change.path, ::fchmod,
                sys::open_exact(name, O_RDONLY | O_DIRECTORY, 0, parent.get()).get(), drafted.st_mode & 07777);
      return;
    }
    const char* temporary_name = draft_.temporary.c_str();
    try {
      copy_entry(upper_.get(), change.path, parent.get(), temporary_name, sync_each_);
      sys::must("replace " + change.path, ::renameat, parent.get(), temporary_name, parent.get(), name.c_str());
    } catch (const sys::Error&) {
      ::unlinkat(parent.get(), temporary_name, 0);
      throw;
    }
  }

  const Draft& draft_;
  std::vector<Change> changes_;
  bool sync_each_;
  sys::Fd project_;
  sys::Fd upper_;
  std::set<std::string> touched_;
};

// A process that cleans up if this one is killed. It keeps the `turn` until it has.
class Sweeper {
 public:
  Sweeper(const Draft& draft, int turn) : lifeline_(sys::make_pipe()) {
    process_ = sys::fork_child([&] {
      sys::close_others({lifeline_.read.get(), turn});
      ::setsid();
      sys::read_all(lifeline_.read.get(), 1, "the lifeline");
      remove_leftovers(draft);
      return 0;
    });
  }

 private:
  sys::Pipe lifeline_;
  sys::Child process_;
};

// Afterwards the host's side of what landed is our own work, and no conflict.
void close_journal(Draft& draft) {
  const std::vector<Change> remaining = find_changes(draft);
  if (std::ranges::all_of(remaining, [](const Change& change) {
        return change.replaces_directory && change.host->st_mode == change.drafted->st_mode;
      })) {
    // Nothing differs, so the draft starts afresh from the project as it is now.
    const std::string landed = draft.directory + "/landed";
    sys::remove_tree(landed);
    if (::rename(draft.upper().c_str(), landed.c_str()) == -1 && errno != ENOENT) sys::fail("empty the draft");
    draft.identities.clear();
    draft.applying.clear();
    draft.began = sys::now_nanoseconds();
    draft.save();
    sys::remove_tree(landed);
    return;
  }
  std::set<std::string> unfinished;  // By an earlier apply, of other paths.
  for (const auto& change : remaining) {
    if (change.involves_a_file() && draft.applying.erase(change.path) > 0) unfinished.insert(change.path);
  }
  for (const auto& path : draft.applying)
    draft.identities[path] = Identity::of(sys::try_lstat(sys::format("{}/{}", draft.project, path)));
  draft.applying = std::move(unfinished);
  draft.save();
}

}  // namespace

void remove_leftovers(const Draft& draft) {
  const sys::Fd project = sys::try_open_exact(draft.project, O_PATH | O_DIRECTORY);
  if (!project || draft.temporary.empty()) return;
  std::set<std::string> parents;
  for (const auto& path : draft.applying) parents.insert(sys::parent_path(path));
  for (const auto& path : parents) {
    if (const sys::Fd parent = sys::try_open_exact(path, O_PATH | O_DIRECTORY, project.get()))
      ::unlinkat(parent.get(), draft.temporary.c_str(), 0);
  }
}

Applied apply(Draft& draft, const Strings& words) {
  // One lock for all drafts, since projects can lie inside one another.
  const sys::Fd turn = sys::lock_directory(sys::parent_path(draft.directory));
  remove_leftovers(draft);
  const std::vector<Change> changes = find_changes(draft);
  record_identities(draft, changes);
  const Strings named = select_paths(draft, words, changes);

  Applied result;
  std::vector<Change> chosen;
  std::set<std::string> validated;
  for (const auto& change : changes) {
    const bool is_above =
        std::ranges::any_of(named, [&](const auto& path) { return sys::is_within(path, change.path); });
    const bool is_needed = is_above && change.draft_is_directory() && !change.host_is_directory();
    if (!is_selected(named, change.path) && !is_needed) {
      if (is_above && !is_in_conflict(draft, change)) validated.insert(change.path);  // Landing will change its times.
    } else if (const auto objection = objection_to(draft, change, named)) {
      result.refusals.push_back(sys::format("cannot land {}: {}", change.path, *objection));
    } else {
      chosen.push_back(change);
      validated.insert(change.path);
      result.files += change.involves_a_file() && (draft.holds() || !change.is_git_data()) ? 1 : 0;
    }
  }
  if (!result.refusals.empty()) return result;
  if (!chosen.empty()) {
    Lander lander(draft, std::move(chosen));
    const std::string replaced = sys::format("{}/replaced/{}", draft.directory, plan::generate_name("apply"));
    if (lander.keep_replaced(replaced)) result.replaced = replaced;
    draft.applying.merge(validated);
    draft.temporary = "." + plan::generate_name("hutch-apply");
    draft.save();
    const Sweeper sweeper(draft, turn.get());
    lander.land();
  }
  close_journal(draft);
  return result;
}

}  // namespace hutch::history
