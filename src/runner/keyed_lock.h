#pragma once

#include <condition_variable>
#include <mutex>
#include <set>
#include <string>

namespace hutch::runner {

// A mutex for each key, which exists only while it is held.
class KeyedLocks {
 public:
  class Hold {
   public:
    Hold(KeyedLocks& locks, std::string key) : locks_(locks), key_(std::move(key)) {
      std::unique_lock lock(locks_.mutex_);
      locks_.released_.wait(lock, [this] { return locks_.held_.insert(key_).second; });
    }
    Hold(const Hold&) = delete;
    Hold& operator=(const Hold&) = delete;
    ~Hold() {
      const std::scoped_lock lock(locks_.mutex_);
      locks_.held_.erase(key_);
      locks_.released_.notify_all();
    }

   private:
    KeyedLocks& locks_;
    std::string key_;
  };

 private:
  std::mutex mutex_;
  std::condition_variable released_;
  std::set<std::string> held_;
};

}  // namespace hutch::runner
