#pragma once

#include <mutex>
#include <set>

#include "runner/api/token.h"
#include "runner/fleet/broker.h"

namespace hutch::runner {

// A runner, as it describes itself to the others.
struct Member {
  std::string name;
  ipc::Labels labels;
  Strings jobs;
  bool can_sandbox = true;
  uint64_t room = 0;
  std::string address;      // HOST:PORT, if it serves E2B's protocol.
  std::string fingerprint;  // Of its certificate there.

  uint64_t revision = 0;
  Clock::time_point heard;  // By this runner's clock, which need not agree with the other's.
};

// The fleet's other runners. Safe among threads.
class Roster {
 public:
  // Requests to another runner carry the token, so an address counts only if the token has signed it.
  explicit Roster(std::optional<Token> token) : token_(std::move(token)) {}

  // Announces this runner, and reads the others' entries.
  void refresh(Broker& broker, const Member& self);
  // Those that have been heard within `time`.
  [[nodiscard]] std::vector<Member> heard_within(Milliseconds time) const;
  // The same as of the last refresh, so that an outage of the broker silences nobody.
  [[nodiscard]] std::vector<Member> last_known(Milliseconds time) const;

 private:
  [[nodiscard]] std::vector<Member> heard_after(Clock::time_point time) const;
  [[nodiscard]] std::string signature_of(const Member& member) const;

  const std::optional<Token> token_;
  mutable std::mutex mutex_;
  std::set<std::string> distrusted_;
  std::map<std::string, Member> members_;
  Clock::time_point refreshed_;
};

}  // namespace hutch::runner
