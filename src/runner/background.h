#pragma once

#include <condition_variable>
#include <functional>
#include <thread>

#include "sys/process.h"

namespace hutch::runner {

// For work that has no caller to throw to: a failure goes to the runner's log.
inline void log_failure_of(const std::function<void()>& work) noexcept {
  try {
    work();
  } catch (const std::exception& error) {
    sys::tell(error.what());
  }
}

// Sleeps, but not past a request to stop.
inline void rest(const std::stop_token& stop, Milliseconds time) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, time, [] { return false; });
}

// A thread that its owner stops and joins. Its body can poll a descriptor for the request to stop.
inline std::jthread start_thread(std::function<void(const std::stop_token&, int stop_fd)> body) {
  return std::jthread([body = std::move(body), stopped = sys::make_pipe()](const std::stop_token& stop) mutable {
    const std::stop_callback wake(stop, [&] { stopped.write.reset(); });
    log_failure_of([&] { body(stop, stopped.read.get()); });
  });
}

}  // namespace hutch::runner
