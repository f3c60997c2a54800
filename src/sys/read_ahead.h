#pragma once

#include <atomic>
#include <condition_variable>
#include <memory>
#include <thread>

#include "sys/files.h"

namespace hutch::sys {

struct Listing {
  std::vector<DirectoryEntry> names;
  std::vector<std::optional<Stat>> statuses;  // Of each name, or else none. One that failed is to be tried again.
};

// Most of a walk is waiting for stat. A second thread takes directories from the far end of what the walk
// has before it, until the two meet.
class ReadAhead {
 public:
  struct Task {
    std::shared_ptr<const Fd> parent;
    std::string name;
    std::atomic_flag is_taken;
    std::atomic<bool> is_done = false;
    std::optional<Listing> listing;
  };

  // The job lapses with the result.
  std::shared_ptr<Task> offer(std::shared_ptr<const Fd> parent, std::string name);

  // Nothing if the walk must list that directory itself.
  std::optional<Listing> claim(Task& job);

 private:
  void work(const std::stop_token& stop);
  void read(Task& job);

  std::mutex mutex_;
  std::condition_variable_any has_jobs_;
  std::vector<std::weak_ptr<Task>> jobs_;
  std::atomic<size_t> waiting_names_ = 0;
  std::jthread thread_;
};

}  // namespace hutch::sys
