#include "changes/watch/watch.h"

#include <malloc.h>
#include <sys/file.h>

#include <algorithm>
#include <csignal>
#include <ranges>

#include "changes/service/confine.h"
#include "changes/watch/catcher.h"
#include "changes/watch/excludes.h"
#include "changes/watch/git_config.h"
#include "changes/watch/masked_copy.h"
#include "changes/watch/repositories.h"
#include "changes/watch/search.h"
#include "changes/watch/swaps.h"
#include "git/ignore.h"
#include "mounts/guards.h"
#include "mounts/placeholders.h"
#include "plan/state_paths.h"
#include "sys/error.h"
#include "sys/glob.h"
#include "sys/walk.h"

namespace hutch::changes {
namespace {

// In the order of WatchRun's handles.
struct WatchHandles {
  ipc::WatchChannel supervisor;
  sys::Fd init;
  sys::Fd covers;
  sys::Fd copies;
  sys::Fd config_folder;
  sys::Fd root;
  sys::Fd mount_namespace;
};

constexpr size_t most_announced = 8;

// The watch makes a mount point anew if it goes, even if the supervisor has just removed it at the end of the run.
bool has_only_folders(const sys::Path& path) {
  bool has_more = false;
  const auto visit = [&](const sys::Found& found) {
    has_more |= !found.is_directory() || found.is_too_deep;
    return !has_more;
  };
  sys::Walker{.visit = visit, .miss = [&](const std::string&, bool) { has_more = true; }}.walk(AT_FDCWD, path, ".");
  return !has_more;
}

class Watcher {
 public:
  Watcher(const ipc::WatchRun& run, WatchHandles& handles, Covers& covers, const std::string& git,
          const sys::Path& folder)
      : run_(run),
        handles_(handles),
        provenance_(run, git),
        excludes_(view_, covers, folder),
        held_(run, view_, draft_, rounds_, handles.copies.get()),
        catcher_({run, view_, covers, held_, draft_, provenance_, rounds_, excludes_}, folder),
        swaps_(run, std::exchange(handles.root, {}), std::exchange(handles.mount_namespace, {})) {
    for (const auto& seen : run.before) before_.insert(seen.path);
    held_.on_hosts_version = [this](const sys::Path& path, FileText text) {
      provenance_.remember(path, std::move(text));
    };
    catcher_.on_catch = [this](const sys::Path& path) { announce_later(path); };
    if (!handles.copies) return;
    for (const auto& step : run.steps) {
      if (step.purpose == plan::Purpose::mask && step.kind == plan::MountStep::Kind::copy)
        masked_.emplace_back(step, handles.copies.get());
    }
  }

  // True if the supervisor is still there to hear the review.
  bool watch() {
    for (const auto& config : run_.git_configs)
      configs_.emplace_back(run_, config, handles_.copies.get(), handles_.config_folder.get());
    repositories_.note_old_ones();
    if (run_.has_ended) return handles_.supervisor.receive().has_value();
    held_.fill();
    for (const auto& common : run_.repositories) excludes_.include(common);
    excludes_.update(catcher_.placeholders());
    if (!run_.repositories.empty()) provenance_.note_tips(run_.repositories.front());
    handles_.supervisor.send(ipc::Ready{});
    const sys::Watch start = loop_.after(Milliseconds(5), [this] {
      search_.start();
      ::malloc_trim(0);
    });
    std::optional<bool> is_heard;
    const sys::Watch end =
        loop_.on(handles_.supervisor.fd(), [&] { is_heard = handles_.supervisor.receive().has_value(); });
    while (!is_heard) loop_.run_once();
    // The sandbox of a supervisor that was killed takes a moment to die.
    if (!*is_heard) sys::wait_readable(handles_.init.get(), std::chrono::seconds(5));
    return *is_heard;
  }

  ipc::Reviewed review() {
    rounds_.stop();
    catcher_.stop();
    draft_.has_ended = true;
    swaps_.put_right(
        [this](const sys::Path& path, const std::string& what) { catcher_.set_aside(path, what, {}, true); }, result_);
    attempt("the last changes to protected files were not kept", [this] {
      catcher_.follow();
      held_.finish();
    });
    review_masked();
    review_existing();
    review_taken_over();

    attempt("not every protected path could be checked", [this] { review_arrivals(); });
    // After the review, which would take these for someone else's changes.
    for (auto& config : configs_) {
      disarm(config);
      add_lines(config.finish([&](const std::string& path) { return is_trusted_repository(run_, path); }));
      disarm(config);
    }
    catcher_.finish();
    for (const auto& path : std::views::reverse(run_.placeholders)) mounts::remove_placeholder(path);
    excludes_.finish();
    review_held();
    return std::move(result_);
  }

 private:
  void attempt(const char* or_else, const std::function<void()>& work) try { work(); } catch (const sys::Error& error) {
    result_.warnings.push_back(sys::format("{}: {}", or_else, error.what()));
  }

  void add_lines(const Strings& lines) { result_.warnings.insert(result_.warnings.end(), lines.begin(), lines.end()); }

  void note(const std::string& path) {
    if (result_.changed.size() < 1000 && !sys::contains(result_.changed, path)) result_.changed.push_back(path);
  }

  void announce(const std::string& what, const sys::Path& path) {
    if (announced_ > most_announced) return;
    handles_.supervisor.try_send(
        ipc::Warning{announced_++ == most_announced
                         ? "more are held; to see them: hutch diff --stat " + sys::shell_word(draft_.name())
                         : sys::format("{} could make the host run code, so it is held; if it is yours: {}", what,
                                       draft_.landing({path}))});
  }

  // Its maker may be the user, who is looking at an empty file. Most that a test or a build makes are gone by then.
  void announce_later(const sys::Path& path) {
    if (announced_ > most_announced || announcements_.size() > 1000) return;
    announcements_.push_back(loop_.after(std::chrono::seconds(1), [this, path] {
      const std::string shown =
          sys::relative_path(path, sys::is_within(path, run_.coverage.project) ? run_.coverage.project : "/");
      if (draft_.has_saved_within(path)) announce("the new " + shown, path);
    }));
  }

  void disarm(GitConfigCopy& config) try {
    const auto is_applied = [&](const FileText& text) {
      return !provenance_.vouch_for(config.original(), {{".", text}}).empty();
    };
    const Strings keys = config.disarm(is_applied, draft_);
    if (!keys.empty() && !draft_.has_ended)
      announce(sys::format("the new git setting {:.200}", sys::listed(keys)), config.original());
  } catch (const sys::Error& error) {
    problems_.insert(
        sys::format("{} could not be checked ({}); review it before you run git", config.original(), error.what()));
  }

  void follow_held() {
    view_.follow_concealed();
    for (const auto& path : catcher_.follow()) {
      before_.erase(path);
      search_.look_again(path.parent());
    }
  }

  void keep_up() {
    follow_held();
    held_.keep_up();
    for (auto& config : configs_) {
      disarm(config);
      config.keep_up(rounds_);
    }
    for (auto& copy : masked_) copy.keep_up(rounds_);
    catch_guarded();
    if (!search_.hazards.empty()) catch_found();
    excludes_.update(catcher_.placeholders());
  }

  void catch_found() {
    if (std::exchange(is_catching_, true)) return;
    const bool has_hazards = !search_.hazards.empty() && run_.coverage.holds_settings;
    if (has_hazards) follow_held();
    sys::Paths found;
    std::ranges::set_difference(std::exchange(search_.hazards, {}), before_, std::back_inserter(found));
    if (has_hazards) catcher_.hold_new(found);
    if (run_.coverage.protects_git) repositories_.disarm_all(search_.repositories);
    if (has_hazards) excludes_.update(catcher_.placeholders());
    is_catching_ = false;
  }

  void catch_guarded() {
    for (const auto& guard : run_.guards) {
      if (const sys::Fd folder = sys::try_open_exact(sys::parent_path(guard.pattern), O_PATH | O_DIRECTORY))
        rounds_.watch(folder.get());
    }
    Strings problems;
    const sys::HostFiles files;
    const git::IgnoredDirectories ignored(files, sys::Path(run_.coverage.project));
    for (const auto& [path, status, is_held, is_deep] : mounts::look_for_guarded(run_, ignored, problems)) {
      // An old file comes into view when its folder is no longer ignored.
      if (before_.contains(path) || (is_deep && sys::nanoseconds(status.st_ctim) < run_.began)) continue;
      if (is_held) {
        catcher_.hold(path, appeared(path));
      } else if (path.name() == "config.worktree") {
        repositories_.disarm_config(path);  // A sparse checkout makes one.
      } else {
        catcher_.set_aside(path, appeared(path));
      }
    }
    if (!problems.empty()) problems_.insert(problems.front() + ", so not every protected path could be checked");
  }

  void review_arrivals() {
    problems_.clear();
    catch_guarded();
    search_.finish();
    repositories_.has_ended = true;
    catch_found();
    for (const auto& [path, line] : repositories_.news()) {
      note(path);
      if (result_.warnings.size() < 30) result_.warnings.push_back(line);
    }
    if (!search_.unsearched.empty()) {
      problems_.insert(
          sys::format("{:.300} can't be searched for new settings and repositories; review it before you open it",
                      sys::listed(Strings(search_.unsearched.begin(), search_.unsearched.end()))));
    }
  }

  void review_masked() {
    const sys::Path project(run_.coverage.project);
    std::set<sys::Path> copies;
    for (auto& copy : masked_) {
      add_lines(copy.finish(project));
      std::ranges::move(copy.find_copies(), std::inserter(copies, copies.end()));
    }
    for (const auto& path : copies) {
      result_.warnings.push_back(
          sys::format("{} was written with stand-ins in place of secrets; fill them in, or remove it",
                      sys::shell_word(sys::relative_path(path, project))));
    }
  }

  void review_existing() {
    for (const auto& [path, old, is_held, is_deep] : run_.before) {
      const auto now = sys::try_lstat(path);
      // Only the host can write in a held folder.
      const bool is_same_folder = now && S_ISDIR(now->st_mode) && now->st_ino == old.st_ino && held_.holds(path);
      if ((now && sys::is_same_version(*now, old)) || is_same_folder ||
          (plan::marks_absence(old.st_mode) && (!now || mounts::is_placeholder_file(path) || has_only_folders(path))) ||
          sys::contains(result_.changed, path.text()) || sys::contains(catcher_.changed, path.text()) ||
          std::ranges::count(run_.removable, path.parent()) > 0)
        continue;
      note(path);
      result_.warnings.push_back(sys::format(
          "the protected path {} changed during the run; unless you did that on the host, review it", path));
    }
  }

  // As `git stash` on the host does with what the command has committed.
  void review_taken_over() {
    for (const auto& path : held_.taken_over) {
      const auto status = sys::try_lstat(path);
      const auto text = status ? sys::try_read_file(path) : std::nullopt;
      if (!text || sys::contains(result_.changed, path.text()) ||
          !provenance_.vouch_for(path, {{".", {*status, *text}}}).empty())
        continue;
      note(path);
      result_.warnings.push_back(
          sys::format("the host now has the held version of {}; unless you saved that yourself, review it", path));
    }
  }

  void review_held() {
    constexpr size_t most_lines = 10;
    constexpr size_t most_named = 6;
    const sys::Paths saved = draft_.saved();
    Strings lines = catcher_.warnings;
    sys::Paths others;
    for (const auto& path : saved) {
      // Each setting has had its own line.
      if (std::ranges::count(run_.git_configs, path, &plan::GitConfig::original) > 0) continue;
      const sys::Path top = held_.top_above(path);
      const bool is_first = !sys::contains(result_.waiting, top.text());
      if (is_first) result_.waiting.push_back(top);
      const auto caught = catcher_.caught.find(top);
      note(caught == catcher_.caught.end() ? path : top);
      if (caught == catcher_.caught.end()) others.push_back(path);
      if (caught == catcher_.caught.end() || !is_first) continue;
      const bool is_saved_again = caught->second == appeared(top) + " and was" && Entry::at(top).is_file();
      lines.push_back(
          is_saved_again
              ? sys::format("{} was saved again on the host, and stays; the held version is in: hutch diff {}", top,
                            sys::shell_word(draft_.name()))
              : draft_.how_to_land(caught->second, top));
    }
    for (const auto& path : catcher_.changed) note(path);
    if (const size_t count = lines.size(); count > most_lines + 1) {
      lines.resize(most_lines);
      lines.push_back(sys::format("so were {} more; to see them all: hutch diff --stat {}", count - most_lines,
                                  sys::shell_word(draft_.name())));
    }
    add_lines(lines);
    add_lines(Strings(problems_.begin(), problems_.end()));
    if (others.empty()) return;
    std::set<sys::Path> tops;
    for (const auto& path : others) tops.insert(held_.top_above(path));
    const bool is_one = others.size() == 1;
    result_.warnings.push_back(
        sys::format("{} changed inside, and {} for review: hutch diff {}; to land {}: {}",
                    sys::counted(others.size(), "protected file"), is_one ? "waits" : "wait",
                    sys::shell_word(draft_.name()), is_one ? "it" : "them",
                    draft_.landing(others.size() > most_named ? sys::Paths(tops.begin(), tops.end()) : others)));
  }

  const ipc::WatchRun& run_;
  WatchHandles& handles_;
  sys::EventLoop loop_;
  KnownView view_{run_};
  HeldDraft draft_{run_};
  Rounds rounds_{loop_, [this] { keep_up(); }};
  Search search_{loop_, run_, [this] { catch_found(); }};
  Provenance provenance_;
  Excludes excludes_;
  HeldFiles held_;
  Catcher catcher_;
  Repositories repositories_{run_, view_, catcher_, search_};
  Swaps swaps_;
  std::vector<MaskedCopy> masked_;
  std::vector<GitConfigCopy> configs_;
  std::set<sys::Path> before_;
  std::set<std::string> problems_;
  std::vector<sys::Watch> announcements_;
  size_t announced_ = 0;
  bool is_catching_ = false;
  ipc::Reviewed result_;
};

Reach reach_of_watch(const ipc::WatchRun& run, const sys::Path& folder, const std::vector<int>& opened) {
  const sys::Path project(run.coverage.project);
  Reach reach{.state_directory = run.state_directory,
              .writable = {folder.parent().parent(), plan::drafts_directory(run.state_directory),
                           plan::checkpoints_directory(run.state_directory, project),
                           plan::held_list(run.state_directory, project)},
              .has_other_users = run.has_other_users,
              .uses_git = true};
  try {
    for (const auto& place : reach.writable) sys::make_directories(place);
    sys::make_directories(folder / "bench");
    reach.bench = folder / "bench";
  } catch (const sys::Error&) {
    reach.writable.clear();  // An account with no home has nowhere to keep things, and is told so if it comes to that.
  }
  for (const auto& place : run.writable) {
    if (!run.is_draft || !(place.is_within(project) || place.text() == run.coverage.git_directory))
      reach.writable.push_back(place);
  }
  for (const auto& config : run.git_configs) reach.readable.push_back(config.original.parent());
  for (const int one : opened) {
    if (one >= 0) reach.writable.push_back(sys::descriptor_path(one));
  }
  return reach;
}

}  // namespace

void watch_run(const ipc::WatchRun& run, std::vector<sys::Fd> descriptors) {
  size_t place = 0;
  size_t taken = 0;
  const auto next = [&] { return run.has_handle.at(place++) != 0 ? std::move(descriptors.at(taken++)) : sys::Fd(); };
  WatchHandles handles{ipc::WatchChannel(next()), next(), next(), next(), next(), next(), next()};
  const auto tell_failure = [&](const std::function<void()>& work) {
    try {
      work();
    } catch (const std::exception& error) {
      handles.supervisor.send(ipc::Failure{error.what()});
    }
  };
  tell_failure([&] {
    ::signal(SIGIO, SIG_IGN);  // It says that a lease is wanted.
    Covers covers(std::move(handles.covers));
    const sys::Path folder = plan::watch_directory(run.state_directory, sys::Path(run.coverage.project), run.name) /
                             std::to_string(run.number);
    run_confined(reach_of_watch(run, folder, {covers.folder(), handles.copies.get(), handles.config_folder.get()}),
                 [&](const std::string& git) {
                   tell_failure([&] {
                     const sys::Fd lock = sys::try_open_exact(folder, O_RDONLY | O_DIRECTORY);
                     sys::attempt(::flock, lock.get(), LOCK_EX);
                     Watcher watcher(run, handles, covers, git, folder);
                     const bool is_heard = watcher.watch();
                     const ipc::Reviewed reviewed = watcher.review();
                     sys::remove_tree(folder / "bench");
                     if (!is_heard) {
                       sys::replace_file(folder / "notes", sys::join(reviewed.warnings, std::string_view("\0", 1)),
                                         false);
                       return;
                     }
                     ::rmdir(folder.c_str());
                     ::rmdir(folder.parent().c_str());
                     handles.supervisor.send(reviewed);
                   });
                 });
  });
}

}  // namespace hutch::changes
