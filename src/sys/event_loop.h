#pragma once

#include <poll.h>

#include <functional>
#include <map>

#include "sys/process.h"

namespace hutch::sys {

// A poll loop for the small static processes, which can't afford a framework's start-up or memory.
// Handlers may add and remove watches, their own too. The loop must outlive its watches.
class EventLoop {
 public:
  // A subscription that ends with this object.
  class Watch {
   public:
    Watch() = default;
    Watch(EventLoop& loop, uint64_t id) : loop_(&loop), id_(id) {}
    Watch(Watch&& other) noexcept : loop_(std::exchange(other.loop_, nullptr)), id_(other.id_) {}
    Watch& operator=(Watch&& other) noexcept {
      std::swap(loop_, other.loop_);
      std::swap(id_, other.id_);
      other.reset();
      return *this;
    }
    ~Watch() { reset(); }

    void reset() {
      if (loop_ != nullptr) std::exchange(loop_, nullptr)->entries_.erase(id_);
    }

   private:
    EventLoop* loop_ = nullptr;
    uint64_t id_ = 0;
  };

  [[nodiscard]] Watch on(int fd, std::function<void()> handler, short events = POLLIN);
  [[nodiscard]] Watch after(Milliseconds delay, std::function<void()> handler);

  // Waits for something to happen, and calls the handlers in the order they were added.
  void run_once();

 private:
  struct Entry {
    int fd;
    short events;
    std::optional<Clock::time_point> due;
    std::function<void()> handler;
  };

  Watch add(Entry entry);

  std::map<uint64_t, Entry> entries_;
  uint64_t last_id_ = 0;
};

using Watch = EventLoop::Watch;

}  // namespace hutch::sys
