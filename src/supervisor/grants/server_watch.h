#pragma once

#include <map>
#include <set>

#include "sys/event_loop.h"

namespace hutch::supervisor {

// The ports on which something listens for `localhost` in the network of that process, each with its socket's inode.
std::map<uint16_t, std::string> local_ports_of(pid_t process);

// Finds the servers of a sandbox that a person might want to reach: those that last, on a port that someone chose.
class ServerWatch {
 public:
  ServerWatch(sys::EventLoop& loop, pid_t init, std::function<void()> on_change);

  [[nodiscard]] const std::set<uint16_t>& ports() const { return lasting_; }

 private:
  struct Newcomer {
    std::string socket;
    Clock::time_point seen;
  };

  void tick();
  void look();

  sys::EventLoop& loop_;
  pid_t init_;
  std::function<void()> on_change_;
  std::map<uint16_t, Newcomer> newcomers_;
  std::set<uint16_t> lasting_;
  std::string counts_;
  Clock::time_point looked_;
  sys::Watch timer_;
};

}  // namespace hutch::supervisor
