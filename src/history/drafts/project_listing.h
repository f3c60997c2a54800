#pragma once

#include <deque>
#include <unordered_map>

#include "sys/event_loop.h"

namespace hutch::history {

// Notes, in the background of a run, which names the project had when the run began. Without it, a
// file that is new in the draft can't be told from one that the host has deleted meanwhile.
class ProjectListing {
 public:
  ProjectListing(sys::EventLoop& loop, std::string project, int64_t began);

  // Nothing if the directory was not reached before the host changed it.
  [[nodiscard]] std::optional<bool> existed(const std::string& path) const;

 private:
  void work();
  bool count(const std::string& directory);

  sys::EventLoop& loop_;
  std::string project_;
  int64_t began_;
  std::deque<std::string> pending_{"."};
  std::unordered_map<std::string, std::vector<size_t>> names_;  // Sorted hashes, by directory.
  size_t entries_ = 0;
  sys::Watch timer_;
};

}  // namespace hutch::history
