#include "mounts/mount_watch.h"

#include <dirent.h>
#include <linux/openat2.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>

#include <algorithm>
#include <set>
#include <span>

#include "mounts/restorer.h"
#include "sys/event_loop.h"
#include "sys/files.h"

namespace hutch::mounts {
namespace {

using plan::MountStep;
using MaskFolders = std::map<size_t, sys::Fd>;  // The host's, by index of step.

// The directories of the host's in which a watched path, or one on the way to it, can be replaced.
std::set<sys::Path> directories_to_watch(const plan::View& view) {
  std::map<sys::Path, bool> is_private;
  for (const auto& step : view.steps)
    is_private[step.target] = step.purpose == plan::Purpose::empty || step.purpose == plan::Purpose::temporary;
  std::set<sys::Path> directories;
  for (const auto& step : view.steps) {
    if (!can_be_dropped(step)) continue;
    sys::Paths way{step.target.parent()};
    while (!is_private.contains(way.back()) && !way.back().is_root()) way.push_back(way.back().parent());
    if (!is_private[way.back()]) directories.insert(way.begin(), way.end());
  }
  return directories;
}

// The command can write `gitdir`, so only a checkout on the host that points back counts.
bool is_worktree_out_of_view(const sys::Path& directory, int host_root) {
  const std::string pointer =
      sys::join_path(directory, sys::trim(sys::try_read_file(directory / "gitdir", 8192).value_or("")));
  if (sys::base_name(pointer) != ".git" || sys::try_lstat(pointer)) return false;
  const sys::Fd file = sys::try_open(host_root, pointer, O_RDONLY | O_NONBLOCK | O_NOCTTY, RESOLVE_IN_ROOT);
  if (!file || !S_ISREG(sys::stat_of(file.get()).st_mode)) return false;
  std::array<char, 8192> text{};
  const std::string_view line(text.data(),
                              std::max<ssize_t>(sys::attempt(::read, file.get(), text.data(), text.size()), 0));
  // The command may have made it since the first look.
  return line.starts_with("gitdir:") && sys::trim(line).ends_with("/worktrees/" + directory.name()) &&
         !sys::try_lstat(pointer);
}

// The body of the watching process. It hears of new names through dnotify: inotify takes
// milliseconds to close, and allows a user only 128 instances.
class MountWatcher {
 public:
  // It gets as ready as it can while init still builds the view.
  MountWatcher(const plan::View& view, const MaskFolders& folders, const ipc::MountWatchChannel& supervisor,
               const ipc::CoverChannel& engine)
      : view_(&view),
        mask_folders_(folders),
        supervisor_(supervisor),
        engine_(engine),
        directories_(unwatched_directories(view)),
        handles_(await_handles(supervisor)),
        restorer_(view, std::move(handles_.at(0)), handles_.back()),
        mount_table_(std::move(handles_.at(1))) {
    handles_.clear();
  }

  [[noreturn]] void run() {
    [[maybe_unused]] const sys::Watch lifeline = loop_.on(supervisor_.fd(), [this] { hear_supervisor(); });
    [[maybe_unused]] const sys::Watch names = loop_.on(signals_.get(), [this] { hear_directories(); });
    orders_ = loop_.on(engine_.fd(), [this] { hear_engine(); });
    // These two cover file systems and kernels that send no such news.
    [[maybe_unused]] const sys::Watch mounts = loop_.on(mount_table_.get(), [this] { hear_mounts(); }, POLLPRI);
    check_again_later();
    [[maybe_unused]] const sys::Watch warm_up = loop_.after(Milliseconds(20), [this] {
      const auto needs_scratch = [](const MountStep& step) {
        return conceals(step) || step.kind == MountStep::Kind::link_cover || step.kind == MountStep::Kind::copy;
      };
      if (std::ranges::any_of(view_->steps, needs_scratch)) restorer_.prepare();
      confine();
    });
    for (check_all();;) loop_.run_once();
  }

 private:
  static std::map<sys::Path, sys::Fd> unwatched_directories(const plan::View& view) {
    std::map<sys::Path, sys::Fd> directories;
    for (const auto& path : directories_to_watch(view)) directories[path];
    for (const auto& path : view.worktree_lists) directories[path];
    return directories;
  }

  static std::vector<sys::Fd> await_handles(const ipc::MountWatchChannel& supervisor) {
    auto start = supervisor.receive();
    if (!start) ::_exit(0);
    return std::move(start->descriptors);
  }

  // New steps go at the end, since the old ones are known by their places.
  void hear_supervisor() {
    auto news = supervisor_.receive();
    const auto* more = news ? news->as<ipc::WatchMore>() : nullptr;
    if (more == nullptr) ::_exit(0);
    own_view();
    for (auto& step : widened_.steps) step.optional |= std::ranges::count(more->uncovered, step.target) > 0;
    if (!more->uncovered.empty()) supervisor_.send(ipc::Ready{});
    widened_.steps.insert(widened_.steps.end(), more->steps.begin(), more->steps.end());
    widened_.worktree_lists.insert(widened_.worktree_lists.end(), more->worktree_lists.begin(),
                                   more->worktree_lists.end());
    directories_.merge(unwatched_directories(widened_));
    check_all();
  }

  // A short run doesn't wait for the filter, and nothing that a command wrote is read without it.
  void confine() {
    if (!std::exchange(is_confined_, true)) confine_mounter();
  }

  // The engine may want many covers in a row, and each would bring on a check of all.
  void hear_mounts() {
    if (Clock::now() - last_placed_ > Milliseconds(5)) {
      check_all();
      return;
    }
    if (std::exchange(is_check_due_, true)) return;
    put_off_ = loop_.after(Milliseconds(20), [this] {
      is_check_due_ = false;
      check_all();
    });
  }

  void hear_engine() {
    auto news = engine_.receive();
    if (!news) {
      orders_.reset();
      return;
    }
    restorer_.prepare();
    const auto* order = news->as<ipc::CoverPath>();
    order != nullptr ? engine_.send(ipc::Covered{place(*order)})
                     : engine_.send(ipc::OpenScratch{}, {restorer_.scratch()});
  }

  bool place(const ipc::CoverPath& order) try {
    own_view();
    last_placed_ = Clock::now();
    auto& steps = widened_.steps;
    const auto is_it = [&](const MountStep& step) {
      return step.kind == MountStep::Kind::copy && step.slot == order.slot;
    };
    const size_t index = std::ranges::find_if(steps, is_it) - steps.begin();
    if (index == steps.size()) {
      const MountStep added{.kind = MountStep::Kind::copy,
                            .is_loose = true,
                            .mode = static_cast<mode_t>(order.is_directory ? S_IFDIR : S_IFREG),
                            .slot = order.slot,
                            .purpose = plan::Purpose::hold};
      order.original.empty() ? restorer_.adopt(added, index) : restorer_.adopt(order.original, order.inode, index);
      steps.push_back(added);
    }
    steps[index].optional = !order.is_kept || order.target.empty();
    if (order.target.empty()) return false;
    steps[index].target = order.target;
    if (order.is_kept && !directories_.contains(order.target.parent()))
      directories_.merge(unwatched_directories(widened_));
    for (sys::Path at = order.target.parent(); directories_.contains(at) && !at.is_root(); at = at.parent())
      watch(at, directories_[at]);
    return restorer_.restore(steps[index], index);
  } catch (const sys::Error&) {
    return false;  // The engine takes the file away instead.
  }

  void own_view() {
    if (view_ != &widened_) widened_ = *view_;
    view_ = &widened_;
  }

  // No pin keeps a masked file's folder in its place. True if one has moved.
  bool follow_masks() {
    bool has_moved = false;
    for (const auto& [index, folder] : mask_folders_) {
      const auto now = sys::read_link(sys::format("self/fd/{}", folder.get()), restorer_.proc());
      if (!now || *now == view_->steps[index].target.parent().text() || !sys::try_lstat(*now)) continue;
      own_view();
      sys::Path& target = widened_.steps[index].target;
      target = sys::Path(*now) / target.name();
      has_moved = true;
    }
    if (has_moved) directories_.merge(unwatched_directories(*view_));
    return has_moved;
  }

  void check_again_later() {
    timer_ = loop_.after(Milliseconds(500), [this] {
      check_all();
      check_again_later();
    });
  }

  // True if the directory at that path is another than the one that was watched. Holding the old
  // one open keeps its inode number from being used again.
  bool watch(const sys::Path& path, sys::Fd& watched) const {
    const bool hears_departures = !mask_folders_.empty();
    const auto now = sys::try_lstat(path);
    if (!now || !S_ISDIR(now->st_mode)) return false;
    const sys::Stat old = watched ? sys::stat_of(watched.get()) : sys::Stat{};
    if (old.st_ino == now->st_ino && old.st_dev == now->st_dev) return false;
    watched = sys::try_open_exact(path, O_RDONLY | O_DIRECTORY);
    ::fcntl(watched.get(), F_SETSIG, SIGRTMIN);
    ::fcntl(watched.get(), F_NOTIFY, DN_CREATE | DN_RENAME | (hears_departures ? DN_DELETE : 0) | DN_MULTISHOT);
    return static_cast<bool>(watched);
  }

  void check(size_t index) {
    const MountStep& step = view_->steps[index];
    if (can_be_dropped(step) && restorer_.restore(step, index) && conceals(step) && told_.insert(index).second)
      supervisor_.try_send(ipc::Replaced{step.target});
  }

  // `git worktree prune` would take one that it can't see for deleted, and wreck it.
  void check_worktrees(const sys::Path& list) {
    constexpr size_t most_watched = 4000;
    for (const auto& entry : sys::try_list_directory(list)) {
      const sys::Path path = list / entry.name;
      confine();
      if (directories_.size() < most_watched && entry.type == DT_DIR) watch(path, directories_[path]);
      if (is_worktree_out_of_view(path, host_root_.get()))
        restorer_.restore({.kind = MountStep::Kind::rebind, .target = path, .read_only = true}, 0);
    }
  }

  // Watches first, so that nothing slips in between a look and the watch.
  void check_all() {
    follow_masks();
    for (auto& [path, watched] : directories_) watch(path, watched);
    for (size_t i = 0; i < view_->steps.size(); ++i) check(i);
    for (const auto& list : view_->worktree_lists) check_worktrees(list);
  }

  void check_directory(const sys::Path& directory) {
    for (size_t i = 0; i < view_->steps.size(); ++i) {
      if (view_->steps[i].target.is_within(directory) && view_->steps[i].target.parent() == directory) check(i);
    }
    for (const auto& list : view_->worktree_lists) {
      if (directory.is_within(list)) check_worktrees(list);
    }
    for (auto& [path, watched] : directories_) {
      if (path.parent() == directory && path != directory && watch(path, watched)) check_all();
    }
  }

  void hear_directories() {
    std::array<signalfd_siginfo, 64> news{};
    const ssize_t size = sys::attempt(::read, signals_.get(), news.data(), sizeof news);
    std::set<int> stirred;
    for (const auto& one : std::span(news).first(std::max<ssize_t>(size, 0) / sizeof news[0])) {
      // SIGIO says that the queue overflowed.
      stirred.insert(one.ssi_signo == SIGIO ? -1 : one.ssi_fd);
    }
    if (follow_masks() || stirred.contains(-1)) check_all();
    for (const auto& [path, watched] : directories_) {
      if (watched && stirred.contains(watched.get())) check_directory(path);
    }
  }

  const plan::View* view_;
  plan::View widened_;
  const MaskFolders& mask_folders_;
  const ipc::MountWatchChannel& supervisor_;
  const ipc::CoverChannel& engine_;
  sys::EventLoop loop_;
  sys::Fd signals_ = sys::catch_signals({SIGRTMIN, SIGIO});
  sys::Fd host_root_ = sys::open_file("/", O_PATH);  // Before the restorer leaves the host's mounts.
  std::map<sys::Path, sys::Fd> directories_;
  std::vector<sys::Fd> handles_;
  Restorer restorer_;
  sys::Fd mount_table_;
  std::set<size_t> told_;
  bool is_confined_ = false;
  sys::Watch timer_;
  sys::Watch orders_;
  Clock::time_point last_placed_;
  bool is_check_due_ = false;
  sys::Watch put_off_;
};

int watch_mounts(const plan::View& view, const MaskFolders& folders, const ipc::MountWatchChannel& supervisor,
                 const ipc::CoverChannel& engine) try {
  std::vector kept{supervisor.fd(), engine.fd()};
  for (const auto& [index, folder] : folders) kept.push_back(folder.get());
  sys::close_others(std::move(kept));
  sys::must("leave the caller's session", ::setsid);
  // It has the caller's variables and the host's root, and will share a user namespace with the file helper.
  sys::must("hide the watch's memory", ::prctl, PR_SET_DUMPABLE, 0, 0, 0, 0);
  sys::set_descriptor_limit();
  MountWatcher(view, folders, supervisor, engine).run();
} catch (const sys::Error& error) {
  supervisor.send(ipc::Failure::of(error));
  return 1;
}

}  // namespace

MountWatch::MountWatch(const plan::View& view) {
  ipc::MountWatchChannel theirs;
  std::tie(channel_, theirs) = ipc::MountWatchChannel::pair();
  ipc::CoverChannel engine;
  std::tie(covers, engine) = ipc::CoverChannel::pair();
  // Now, before the command can move one.
  MaskFolders folders;
  for (size_t i = 0; i < view.steps.size(); ++i) {
    if (view.steps[i].purpose == plan::Purpose::mask)
      folders[i] = sys::try_open_exact(view.steps[i].target.parent(), O_PATH | O_DIRECTORY);
  }
  process_ = sys::fork_child([&] { return watch_mounts(view, folders, theirs, engine); });
}

void MountWatch::forget(const sys::Paths& uncovered) {
  add({.uncovered = uncovered});
  while (!hear()) {
  }
}

bool MountWatch::hear() {
  auto news = channel_.receive();
  if (news && news->as<ipc::Ready>() != nullptr) return true;
  if (const auto* replaced = news ? news->as<ipc::Replaced>() : nullptr) {
    replaced_.push_back(replaced->path);
    return false;
  }
  const auto* failure = news ? news->as<ipc::Failure>() : nullptr;
  throw sys::Error("cannot keep files hidden and protected: " +
                   (failure != nullptr ? failure->message : "the process that watches them was killed"));
}

Strings MountWatch::finish() {
  stop();
  process_.wait_for(Milliseconds(5000));
  while (auto news = channel_.has_input() ? channel_.receive() : std::nullopt) {
    if (const auto* replaced = news->as<ipc::Replaced>()) replaced_.push_back(replaced->path);
  }
  return std::move(replaced_);
}

}  // namespace hutch::mounts
