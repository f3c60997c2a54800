#pragma once

#include "runner/service.h"

// E2B's code interpreter is a server inside the sandbox, which a template's start command runs.
namespace hutch::runner::e2b {

constexpr const char* interpreter_template = "code-interpreter-v1";
// Lines for bash.
constexpr const char* interpreter_start = R"(sh -c "$HUTCH_INTERPRETER")";
constexpr const char* interpreter_ready = ": </dev/tcp/127.0.0.1/49999";

// None, unless ipykernel is in an environment on the runner's PATH. Then one file, which brings that environment.
Strings interpreter_profiles(const Service& service);

// The server's files and the means to check the sandbox's token, if the start command asks for the server.
ipc::Labels interpreter_variables(std::string_view start_command, const std::string& access_token);

}  // namespace hutch::runner::e2b
