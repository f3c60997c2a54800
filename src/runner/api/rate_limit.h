#pragma once

#include <algorithm>
#include <mutex>

#include "sys/process.h"

namespace hutch::runner {

// A token bucket that holds one second's worth. An item costs one token, and one more for each 4 KiB.
class RateLimit {
 public:
  explicit RateLimit(uint64_t per_second) : rate_(static_cast<double>(per_second)), tokens_(rate_) {}

  bool admit(size_t bytes) {
    const std::scoped_lock lock(mutex_);
    const auto now = Clock::now();
    tokens_ = std::min(rate_, tokens_ + (std::chrono::duration<double>(now - filled_).count() * rate_));
    filled_ = now;
    if (tokens_ < 1) return false;
    const size_t cost = 1 + (bytes / 4096);
    tokens_ -= static_cast<double>(cost);
    return true;
  }

 private:
  std::mutex mutex_;
  double rate_;
  double tokens_;
  Clock::time_point filled_ = Clock::now();
};

}  // namespace hutch::runner
