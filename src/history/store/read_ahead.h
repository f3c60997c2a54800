#pragma once

#include <atomic>
#include <condition_variable>
#include <memory>
#include <thread>

#include "sys/files.h"

namespace hutch::history {

struct Listing {
  std::vector<sys::DirectoryEntry> names;
  std::vector<std::optional<sys::Stat>> statuses;  // Of each name, or else none. One that failed is to be tried again.
};

// Most of a walk is waiting for stat. A second thread takes directories from the far end of what the walk
// has before it, until the two meet.
class ReadAhead {
 public:
  struct Job {
    std::shared_ptr<const sys::Fd> parent;
    std::string name;
    std::atomic_flag is_taken;
    std::atomic<bool> is_done = false;
    std::optional<Listing> listing;
  };

  // The job lapses with the result.
  std::shared_ptr<Job> offer(std::shared_ptr<const sys::Fd> parent, std::string name);

  // Nothing if the walk must list that directory itself.
  std::optional<Listing> claim(Job& job);

 private:
  void work(const std::stop_token& stop);
  void read(Job& job);

  std::mutex mutex_;
  std::condition_variable_any has_jobs_;
  std::vector<std::weak_ptr<Job>> jobs_;
  std::atomic<size_t> waiting_names_ = 0;
  std::jthread thread_;
};

}  // namespace hutch::history
