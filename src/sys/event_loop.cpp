#include "sys/event_loop.h"

#include <algorithm>

#include "sys/error.h"

namespace hutch::sys {

Watch EventLoop::on(int fd, std::function<void()> handler, short events) {
  return add({.fd = fd, .events = events, .due = std::nullopt, .handler = std::move(handler)});
}

Watch EventLoop::after(Milliseconds delay, std::function<void()> handler) {
  return add({.fd = -1, .events = 0, .due = Clock::now() + delay, .handler = std::move(handler)});
}

Watch EventLoop::add(Entry entry) {
  entries_.emplace(++last_id_, std::move(entry));
  return {*this, last_id_};
}

void EventLoop::run_once() {
  std::vector<pollfd> polled;
  std::vector<uint64_t> ids;
  int timeout = -1;
  for (const auto& [id, entry] : entries_) {
    ids.push_back(id);
    polled.push_back({.fd = entry.fd, .events = entry.events, .revents = 0});
    if (!entry.due) continue;
    const long left = std::chrono::ceil<Milliseconds>(*entry.due - Clock::now()).count();
    const int wait = static_cast<int>(std::clamp<long>(left, 0, 3'600'000));
    timeout = timeout < 0 ? wait : std::min(timeout, wait);
  }
  must("wait for events", ::poll, polled.data(), polled.size(), timeout);
  for (size_t i = 0; i < ids.size(); ++i) {
    const auto found = entries_.find(ids[i]);
    if (found == entries_.end()) continue;
    const auto due = found->second.due;
    if (due ? *due > Clock::now() : polled[i].revents == 0) continue;
    const auto handler = found->second.handler;  // A copy: the call may erase the entry.
    if (due) entries_.erase(found);
    handler();
  }
}

}  // namespace hutch::sys
