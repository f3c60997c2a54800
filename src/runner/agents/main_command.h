#pragma once

#include <hutch/hutch.h>

#include <array>
#include <boost/json/object.hpp>
#include <functional>
#include <stop_token>

#include "runner/api/rate_limit.h"

namespace hutch::runner {

// An agent's one main command, whose output becomes events.
class MainCommand {
 public:
  using Emit = std::function<void(boost::json::object)>;

  MainCommand(const Sandbox& sandbox, const Command& command, uint64_t rate);

  // Passes the output on until the command ends. A command that writes faster than the rate is made to wait.
  Exit follow(const Emit& emit);
  void signal(int number) const { process_.signal(number); }

 private:
  // Returns how much it read: 0 at the end, and -1 if there is nothing yet.
  ssize_t pass_on(size_t stream, const Emit& emit);

  std::array<sys::Pipe, 2> pipes_{sys::make_pipe(), sys::make_pipe()};
  std::array<std::string, 2> held_;
  RateLimit rate_;
  Process process_;
};

}  // namespace hutch::runner
