#pragma once

#include "runner/e2b/sandboxes.h"

// Commands as E2B's machine runs them: with the user, the directory and the variables of the sandbox's template.
namespace hutch::runner::e2b {

struct GuestCommand {
  Strings arguments;
  std::string user;       // NAME or UID, and perhaps :GROUP. Empty for the template's.
  std::string directory;  // Empty for the template's, or else the user's home. A relative one starts at that home.
  ipc::Labels envs;
};

// Those that every command of the sandbox gets.
ipc::Labels variables_of(const AgentSpec& spec);
ipc::Spawn spawn_for(const AgentSpec& spec, const GuestCommand& command);
// With the template's user if it names none, and the template's directory for an empty path.
ipc::FileCall with_defaults(const AgentSpec& spec, ipc::FileCall call);

// Waits for it, and returns the status as a shell has it. `output` gets both streams; `input` is a descriptor, or -1. A
// stop kills it. Throws a 4xx if it can't start, and a 502 if the sandbox ends under it.
int run_in_guest(const Inside& sandbox, const GuestCommand& command, const Sink& output, const std::stop_token& stop,
                 int input = -1);

}  // namespace hutch::runner::e2b
