#pragma once

#include <mutex>

#include "ipc/channel.h"
#include "ipc/runner_options.h"

namespace hutch::runner {

// The runner's side of the process that keeps sandboxes alive without it. Safe among threads.
class Keeper {
 public:
  struct Kept {
    std::string text;
    std::vector<sys::Fd> descriptors;
  };

  // Its descriptors are kept until this goes, and must be open for as long.
  class Receipt {
   public:
    Receipt(Keeper& keeper, std::string key) : keeper_(keeper), key_(std::move(key)) {}
    Receipt(const Receipt&) = delete;
    Receipt& operator=(const Receipt&) = delete;
    ~Receipt() { keeper_.put(key_, "", {}); }

    // In place of what was kept before.
    void keep(std::string text, std::vector<int> descriptors) const {
      keeper_.put(key_, std::move(text), std::move(descriptors));
    }

   private:
    Keeper& keeper_;
    std::string key_;
  };

  // Collects what the last runner left, even without --keep-agents.
  explicit Keeper(const ipc::ServeOptions& options);

  // Of those, the ones whose keys start with `prefix`. The taker must keep them again.
  std::map<std::string, Kept> take(const std::string& prefix);
  // Drops those that nobody took. From here on, this runner's --keep-agents holds.
  void settle();
  // Starts the process, if it is wanted and has died.
  void revive();

 private:
  void put(const std::string& key, std::string text, std::vector<int> descriptors) noexcept;
  void start();
  void collect();

  const ipc::ServeOptions& options_;
  std::mutex mutex_;
  ipc::KeeperChannel channel_;
  sys::Child process_;
  std::map<std::string, Kept> left_;
  std::map<std::string, std::pair<std::string, std::vector<int>>> deposits_;
};

}  // namespace hutch::runner
