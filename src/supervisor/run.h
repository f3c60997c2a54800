#pragma once

#include "config/policy.h"
#include "supervisor/launch/first_process.h"

namespace hutch::supervisor {

// The warnings of the plan that the user has heard at an earlier launch. They wait for the command to fail.
struct SaidBefore {
  Strings repeats;
  std::optional<plan::Memo> memo;  // For the next launch, if it has changed.
  std::string waiting_work;        // A line on what waits in the project.
};

struct RunRequest {
  enum class Mode : uint8_t {
    foreground,
    detached,  // Output goes to a log, and `parent` hears when the command has started.
    embedded,  // No command of its own: `parent` owns the sandbox and starts them.
  };

  const config::Caller& caller;
  config::Policy policy;  // That the plan was made from.
  Mode mode = Mode::foreground;
  Strings command;
  std::vector<int> inherited;  // Pipes that the command's arguments name. The run closes them.
  ipc::ControlChannel parent;
  bool outlives_parent = false;         // An embedded sandbox lasts while anyone holds that channel.
  sys::Fd agents_view;                  // For an MCP server: the mount namespace that has the trees of its role.
  pid_t front = 0;                      // The process that the caller waits for, if this one can be detached from it.
  std::optional<winsize> own_terminal;  // For a detached command that can be attached to.
  bool quiet = false;
  SaidBefore said;
  Clock::time_point began = Clock::now();
  HeadStart head_start;

  // Adds to the message for a command that was not found.
  std::function<std::string()> explain_missing;
  // Once the run has its name and its directory, and after each live grant.
  std::function<void(const plan::Report&)> on_change;
  // After the teardown, while the run still has its name. Returns what the user must hear.
  std::function<Strings(const plan::Report&)> on_end;
};

// Supervises one sandbox from launch to verified teardown. Throws if it can't be launched. Once the
// command may have started, a failure ends the sandbox instead, and the exit's checks still run.
// Live grants change the plan and the policy.
plan::Report run(const plan::Plan& plan, RunRequest& request);

}  // namespace hutch::supervisor
