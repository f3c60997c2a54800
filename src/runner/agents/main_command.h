#pragma once

#include <boost/json.hpp>

#include "client/state.h"
#include "runner/api/rate_limit.h"
#include "runner/keeper/keeper.h"

namespace hutch::runner {

// An agent's one main command, whose output becomes events. Each stream moves from its pipe into a file in memory in
// one step, and leaves that only once it is stored. So a runner that is killed at any moment loses and repeats nothing.
class MainCommand {
 public:
  using Offsets = std::array<int64_t, 2>;
  // It gets an event's data, and how far each stream has come with it.
  using Emit = std::function<void(boost::json::object, Offsets)>;

  MainCommand(Keeper& keeper, const std::string& key, const ipc::SpawnChannel& spawner, const Command& command,
              uint64_t rate);
  // One that an earlier runner started.
  MainCommand(Keeper& keeper, const std::string& key, Keeper::Kept kept, Offsets stored, uint64_t rate);

  // Passes the output on until the command ends. A command that writes faster than the rate is made to wait.
  Exit follow(const Emit& emit);
  // Once its end is stored.
  void release();
  void signal(int number) const { session_.signal(number); }
  // After `follow`: the sandbox's time was up before the command ended.
  [[nodiscard]] bool is_timed_out() const { return session_.is_timed_out; }

  Strings arguments;

 private:
  void deposit();
  // Returns how much it read: 0 at the end, and -1 if there is nothing yet.
  ssize_t take_in(size_t stream);
  void pass_on(size_t stream, bool is_last, const Emit& emit);

  ipc::Session session_{ipc::SessionChannel()};
  std::array<sys::Fd, 2> pipes_;
  std::array<sys::Fd, 2> spools_;
  Offsets passed_{};
  RateLimit rate_;
  std::optional<Keeper::Receipt> receipt_;
};

}  // namespace hutch::runner
