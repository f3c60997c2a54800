#pragma once

#include <deque>
#include <map>
#include <set>

#include "ipc/engine_messages.h"
#include "sys/event_loop.h"
#include "sys/files.h"

namespace hutch::changes {

// Finds the hazards and repositories in a project as they appear. It goes by names alone, and lists only the folders
// that have changed since the plan was made.
class Search {
 public:
  // `on_news` is called a moment after something has been found, or a folder that is watched closely has changed.
  Search(sys::EventLoop& loop, const ipc::WatchRun& run, std::function<void()> on_news);

  // Looks at every folder, and from then on hears of changes.
  void start();
  // The same, for the last time.
  void finish();
  void look_again(const sys::Path& folder);
  // For a folder of git's, in which a write matters too.
  void watch_closely(const sys::Path& folder);

  // These may have gone again.
  std::set<sys::Path> hazards;
  std::set<sys::Path> repositories;  // A `.git`, or a bare one's folder.
  std::set<std::string> unsearched;

 private:
  struct Folder {
    uint64_t inode = 0;
    int64_t changed = 0;
    bool is_watched = false;
  };

  void look_everywhere();
  void work_off(std::deque<std::string> pending);
  void look_at(const std::string& path, std::deque<std::string>& pending);
  void list(const std::string& path, int opened, std::deque<std::string>& pending);
  void listen();
  void hear(Milliseconds to_settle);
  // True if it calls for a look.
  bool note_event(int watch, uint32_t mask, const std::string& name);
  void look_at_stirred();
  void poll_later(Clock::duration cost);

  sys::EventLoop& loop_;
  const ipc::WatchRun& run_;
  sys::Path project_;
  std::function<void()> on_news_;
  std::map<std::string, Folder> folders_;  // Relative to the project.
  sys::Fd events_;
  std::map<int, std::string> watched_;
  std::set<int> watched_closely_;
  std::set<std::string> stirred_;
  bool has_all_watched_ = true;
  bool has_lost_events_ = false;
  bool is_due_ = false;
  sys::Watch listener_;
  sys::Watch soon_;
  sys::Watch poll_;
};

}  // namespace hutch::changes
