#pragma once

#include "runner/e2b/guest_commands.h"

// A snapshot holds no memory, so a template's start command runs whenever a sandbox's processes are new.
namespace hutch::runner::templates {

// Keys of a spec's E2B settings. One marks the sandbox of a build, and the other one whose files are still a
// template's.
constexpr const char* build_key = "build";
constexpr const char* untouched_key = "is_untouched";

struct Start {
  // From a spec's E2B settings, where it is `start`.
  static Start of(const boost::json::object& settings);
  [[nodiscard]] boost::json::object stored() const;
  [[nodiscard]] bool is_empty() const { return command.empty() && ready.empty(); }

  std::string command;
  std::string ready;
  std::string user;
  std::string workdir;
  ipc::Labels secrets;  // Variables that the sandbox's other commands don't get.
};

// In a login shell as on E2B, which is bash wherever there is one.
Strings shell_arguments(const std::string& line);
// Keeps what an error should show of a command's output.
void keep_tail(std::string& tail, std::string_view more);

// Returns once the sandbox is ready. Throws a 422 if the start command fails, or the wait is too long.
void start_and_wait(e2b::Sandboxes& sandboxes, const e2b::Inside& sandbox, const Start& start,
                    const std::stop_token& stop = {});

// For a guest whose processes are new. A failure is thrown only while it is untouched: its commands may have broken the
// start command since, and that must not lock their files away.
void start_guest(e2b::Sandboxes& sandboxes, const e2b::Inside& sandbox);

}  // namespace hutch::runner::templates
