#include "sandbox/start_command.h"

#include <algorithm>

#include "sys/files.h"
#include "sys/path.h"
#include "sys/spawn_options.h"

namespace hutch::sandbox {
namespace {

using ipc::NotStarted;

// As a shell does: the first executable match, or else one that exists, to fail on with 126.
std::optional<std::string> locate(const std::string& name, const Strings& environment, const std::string& directory) {
  if (name.find('/') != std::string::npos)
    return sys::join_path(directory, name.starts_with("./") && !directory.empty() ? name.substr(2) : name);
  const auto variable = std::ranges::find_if(environment, [](const auto& entry) { return entry.starts_with("PATH="); });
  std::optional<std::string> unusable;
  for (const auto& entry : sys::split(variable == environment.end() || name.empty() ? "" : variable->substr(5), ':')) {
    std::string path = sys::join_path(sys::join_path(directory, entry), name);
    sys::Stat status{};
    if (::stat(path.c_str(), &status) == -1 || S_ISDIR(status.st_mode)) continue;
    if (::access(path.c_str(), X_OK) == 0) return path;
    if (!unusable) unusable = std::move(path);
  }
  return unusable;
}

NotStarted failure(const std::string& name, int code, bool program_exists) {
  if (code == ENOENT && !program_exists)
    return {.status = plan::status_not_found, .message = name + ": command not found in the sandbox"};
  if (code == ENOENT) {
    return {.status = plan::status_not_found,
            .message = sys::format("cannot run {}: its interpreter is not in the sandbox", name)};
  }
  const bool our_fault = code == EAGAIN || code == ENOMEM || code == EMFILE;
  return {.status = our_fault ? plan::status_refused : plan::status_not_executable,
          .message = sys::format("cannot run {}: {}", name, sys::describe_errno(code))};
}

}  // namespace

Strings environment_of(const plan::ProcessPlan& process, const Strings& overrides) {
  Strings environment = overrides;
  for (const auto& variable : process.environment) {
    const std::string prefix = variable.name + "=";
    if (std::ranges::none_of(overrides, [&](const auto& entry) { return entry.starts_with(prefix); }))
      environment.push_back(prefix + variable.value);
  }
  return environment;
}

StartResult start_command(const plan::ProcessPlan& process, const ipc::Spawn& request, const std::vector<int>& streams,
                          int terminal) {
  if (request.arguments.empty()) return NotStarted{.status = plan::status_refused, .message = "the command is empty"};
  const std::string& name = request.arguments[0];
  const std::string start =
      process.directory.empty() && !request.directory.empty() ? sys::current_directory() : process.directory.text();
  const std::string directory = request.directory.empty() ? start : sys::join_path(start, request.directory);
  if (!directory.empty() && ::access((directory + "/.").c_str(), X_OK) != 0) {
    return NotStarted{
        .status = plan::status_refused,
        .message = sys::format("cannot enter {} in the sandbox: {}", directory, sys::describe_errno(errno))};
  }
  const Strings environment = environment_of(process, request.environment);
  const auto program = locate(name, environment, directory);
  if (!program) return failure(name, ENOENT, false);

  sys::SpawnOptions options;
  if (terminal >= 0) options.run_in_foreground(terminal);
  for (int i = 0; i < 3; ++i) options.redirect(streams.at(i), i);
  std::vector<sys::Fd> moved;  // Out of the way of the numbers that they are to get.
  for (size_t i = 0; i < request.inherited.size(); ++i) {
    options.redirect(
        moved.emplace_back(sys::duplicate(streams.at(3 + i), std::ranges::max(request.inherited) + 1)).get(),
        request.inherited[i]);
  }
  if (!directory.empty()) options.change_directory(directory);
  pid_t pid = 0;
  const auto start_through = [&](const std::string& runner) {
    Strings arguments = request.arguments;
    arguments[0] = *program;
    arguments.insert(arguments.begin(), runner);
    return options.start(pid, runner, arguments, environment);
  };
  int code = 0;
  if (process.wrapper.empty()) {
    code = options.start(pid, *program, request.arguments, environment);
    if (code == ENOEXEC) code = start_through("/bin/sh");  // A script without a #! line.
  } else if (::access(program->c_str(), X_OK) != 0) {
    code = errno;
  } else if (const int wrapper_code = start_through(process.wrapper)) {
    return NotStarted{
        .status = plan::status_refused,
        .message = failure(sys::format("the exec wrapper {}", process.wrapper), wrapper_code, true).message};
  }
  if (code != 0) return failure(name, code, ::access(program->c_str(), F_OK) == 0);
  return ipc::Started{pid};
}

}  // namespace hutch::sandbox
