#include "changes/watch/search.h"

#include <dirent.h>
#include <sys/inotify.h>

#include <algorithm>
#include <cstring>

#include "git/layout.h"
#include "hazards/table.h"
#include "sys/error.h"
#include "sys/walk.h"

namespace hutch::changes {
namespace {

// Long enough for most programs to have written what they have just created.
constexpr Milliseconds settling_time{12};
// While files keep coming, their names are read this often: to wake this process for each would slow their maker.
// It is taken off the settling time, so nothing is found later for it.
constexpr Milliseconds reading_interval{4};
// The user's editor draws on the same allowance.
constexpr size_t most_inotify_watches = 20'000;
constexpr uint32_t new_names = IN_CREATE | IN_MOVED_TO | IN_ONLYDIR | IN_DONT_FOLLOW | IN_MASK_ADD;

std::string entry_of(const std::string& folder, const std::string& name) {
  return folder == "." ? name : folder + "/" + name;
}

}  // namespace

Search::Search(sys::EventLoop& loop, const ipc::WatchRun& run, std::function<void()> on_news)
    : repositories(run.survey.repositories.begin(), run.survey.repositories.end()),
      loop_(loop),
      run_(run),
      project_(run.coverage.project),
      on_news_(std::move(on_news)) {
  for (const auto& folder : run.survey.folders) folders_[folder.path] = {folder.inode, folder.changed};
}

// Through inotify, since dnotify would need a descriptor for each folder.
void Search::start() {
  events_ = sys::Fd(::inotify_init1(IN_CLOEXEC | IN_NONBLOCK));
  if (events_) listen();
  has_all_watched_ = static_cast<bool>(events_);
  const auto began = Clock::now();
  look_everywhere();
  on_news_();
  poll_later(Clock::now() - began);
}

void Search::finish() {
  on_news_ = [] {};
  has_all_watched_ = false;
  look_everywhere();
}

// Without inotify, or beyond its limits, it takes a tenth of a processor at most.
void Search::poll_later(Clock::duration cost) {
  const Milliseconds pause = has_all_watched_ ? std::chrono::seconds(2)
                                              : std::max(Milliseconds(25), std::chrono::ceil<Milliseconds>(cost * 10));
  poll_ = loop_.after(pause, [this] {
    const auto began = Clock::now();
    if (!has_all_watched_) look_everywhere();
    const auto spent = Clock::now() - began;
    on_news_();
    poll_later(spent);
  });
}

void Search::look_everywhere() {
  // The top first, where tools look.
  std::map<ptrdiff_t, Strings> by_depth;
  for (const auto& [path, folder] : folders_)
    by_depth[path == "." ? -1 : std::ranges::count(path, '/')].push_back(path);
  std::deque<std::string> all;
  for (auto& [depth, paths] : by_depth) std::ranges::move(paths, std::back_inserter(all));
  work_off(std::move(all));
}

void Search::look_again(const sys::Path& folder) {
  const auto known = folder.is_within(project_) ? folders_.find(sys::relative_path(folder, project_)) : folders_.end();
  if (known == folders_.end()) return;
  known->second.changed = 0;
  work_off({known->first});
}

void Search::work_off(std::deque<std::string> pending) {
  for (; !pending.empty(); pending.pop_front()) {
    try {
      look_at(std::string(pending.front()), pending);
    } catch (const sys::Error& error) {
      if (error.code() != ENOENT) unsearched.insert(pending.front());
    }
    // A long search must not keep what it has found waiting.
    if (!hazards.empty() && pending.size() > 100) on_news_();
  }
}

void Search::look_at(const std::string& path, std::deque<std::string>& pending) {
  Folder& folder = folders_[path];
  const std::string place = project_.text() + "/" + path;
  // It watches first, so that nothing slips in after the look.
  if (has_all_watched_ && !std::exchange(folder.is_watched, true)) {
    const int watch = ::inotify_add_watch(events_.get(), place.c_str(), new_names);
    if (watch >= 0) watched_[watch] = path;
    if ((watch < 0 && errno == ENOSPC) || watched_.size() >= most_inotify_watches) {
      has_all_watched_ = false;
      poll_later({});
    }
  }
  const auto status = sys::try_lstat(place);
  if (status && status->st_ino == folder.inode && sys::nanoseconds(status->st_ctim) == folder.changed) return;
  const sys::Fd opened = sys::is_too_deep(path) ? sys::Fd() : sys::try_open_exact(place, O_RDONLY | O_DIRECTORY);
  if (!opened) {
    if (sys::is_too_deep(path) || (errno == EACCES && status && status->st_uid == ::geteuid())) unsearched.insert(path);
    folders_.erase(folders_.lower_bound(path + "/"), folders_.lower_bound(path + "0"));
    folders_.erase(path);
    return;
  }
  const int64_t tick = sys::now_nanoseconds(CLOCK_REALTIME_COARSE);
  const sys::Stat now = sys::stat_of(opened.get());
  // Within one tick of the file system's clock, a folder can change again and keep its time.
  const int64_t changed = sys::nanoseconds(now.st_ctim);
  folder.inode = now.st_ino;
  folder.changed = changed + (now.st_ctim.tv_nsec == 0 ? 2'000'000'000 : 0) < tick ? changed : 0;
  list(path, opened.get(), pending);
}

void Search::list(const std::string& path, int opened, std::deque<std::string>& pending) {
  const auto entries = sys::list_directory(".", opened);
  if (git::is_bare_repository(entries)) repositories.insert(project_ / path);
  if (const std::string above = hazards::hazard_above(path); !above.empty()) hazards.insert(project_ / above);
  const std::string own_name = sys::base_name(path);
  for (const auto& [name, type] : entries) {
    const std::string inner = entry_of(path, name);
    if (name == ".git") repositories.insert(project_ / inner);
    if (hazards::names_hazard(own_name, name, type == DT_LNK)) {
      if (const std::string top = hazards::hazard_above(inner, type == DT_LNK); !top.empty())
        hazards.insert(project_ / top);
    }
    if (type != DT_DIR || name == ".git" || hazards::holds_dependencies(name) ||
        (name == "target" && sys::try_lstat("target/CACHEDIR.TAG", opened)) || project_ / inner == run_.state_directory)
      continue;
    const auto known = folders_.find(inner);
    const sys::Stat status = sys::try_lstat(name, opened).value_or(sys::Stat{});
    // One that was removed and made again may have the same inode, but not the same time.
    if (known != folders_.end() && known->second.inode == status.st_ino &&
        known->second.changed == sys::nanoseconds(status.st_ctim))
      continue;
    folders_[inner].is_watched = false;
    pending.push_back(inner);
  }
}

void Search::watch_closely(const sys::Path& folder) {
  const int watch =
      events_ ? ::inotify_add_watch(events_.get(), folder.c_str(), new_names | IN_MODIFY | IN_ATTRIB) : -1;
  if (watch >= 0) watched_closely_.insert(watch);
}

bool Search::note_event(int watch, uint32_t mask, const std::string& name) {
  has_lost_events_ |= (mask & IN_Q_OVERFLOW) != 0;
  bool matters = has_lost_events_ || (watched_closely_.contains(watch) && !name.ends_with(".lock"));
  if (const auto folder = watched_.find(watch); folder != watched_.end() && (mask & (IN_CREATE | IN_MOVED_TO)) != 0) {
    const std::string& path = folder->second;
    if ((mask & IN_ISDIR) != 0 || sys::is_one_of(name, {".git", "HEAD", "commondir", "objects", "refs"}) ||
        hazards::names_hazard(sys::base_name(path), name, true) || !hazards::hazard_above(path).empty()) {
      stirred_.insert(path);
      matters = true;
    }
  }
  if ((mask & IN_IGNORED) != 0) {
    watched_.erase(watch);
    watched_closely_.erase(watch);
  }
  return matters;
}

void Search::look_at_stirred() {
  is_due_ = false;
  if (std::exchange(has_lost_events_, false)) look_everywhere();
  for (const auto& path : std::exchange(stirred_, {})) look_again(project_ / path);
  on_news_();
}

void Search::listen() {
  listener_ = loop_.on(events_.get(), [this] { hear(settling_time); });
}

void Search::hear(Milliseconds to_settle) {
  std::array<char, 65536> bytes;
  const ssize_t size = sys::attempt(::read, events_.get(), bytes.data(), bytes.size());
  for (ssize_t at = 0; at < size;) {
    inotify_event event{};
    std::memcpy(&event, bytes.data() + at, sizeof event);
    const bool matters = note_event(event.wd, event.mask, event.len == 0 ? "" : bytes.data() + at + sizeof event);
    if (matters && !std::exchange(is_due_, true)) soon_ = loop_.after(to_settle, [this] { look_at_stirred(); });
    at += static_cast<ssize_t>(sizeof event + event.len);
  }
  const bool may_have_more = size > std::ssize(bytes) / 2;
  if (size <= 0 || may_have_more) {
    listen();
  } else {
    listener_ = loop_.after(reading_interval, [this] { hear(settling_time - reading_interval); });
  }
}

}  // namespace hutch::changes
