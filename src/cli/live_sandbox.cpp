#include "cli/live_sandbox.h"

#include <sys/socket.h>

#include "sys/format.h"
#include "sys/process_table.h"
#include "sys/unix_socket.h"

namespace hutch::cli {

supervisor::Registry open_registry() { return {config::Caller::current().runtime_directory, false}; }

Strings sandboxes_in(const sys::Path& directory) {
  Strings names;
  size_t longest = 0;
  for (const auto& run : open_registry().live()) {
    if (!sys::is_within(sys::printable(directory, "\t\n"), run.project) || run.project.size() < longest) continue;
    if (std::exchange(longest, run.project.size()) < run.project.size()) names.clear();
    names.push_back(run.name);
  }
  return names;
}

Strings sandboxes_here() { return sandboxes_in(config::Caller::current().directory); }

std::string choose_sandbox(const std::string& named) { return named.empty() ? only_sandbox(sandboxes_here()) : named; }

std::string only_sandbox(const Strings& names) {
  if (names.empty()) throw sys::Error("this project has no live sandbox; `hutch ps` lists them all");
  if (names.size() > 1)
    throw sys::Error(sys::format("this project has several live sandboxes; name one of: {}", sys::shell_words(names)));
  return names[0];
}

ipc::ControlReceived ask_sandbox(const std::string& name, const ipc::ControlMessage& request) {
  const ipc::ControlChannel supervisor = open_registry().connect(name);
  supervisor.send(request);
  auto answer = supervisor.receive();
  if (!answer)
    throw sys::Error(sys::format("the sandbox {} ended, or refused a caller from another user namespace", name));
  if (const auto* failure = answer->as<ipc::Failure>()) throw failure->error();
  return std::move(*answer);
}

void check_not_suspended(const std::string& name) {
  for (const auto& run : open_registry().live()) {
    if (run.name == name && run.pid_space == supervisor::current_pid_space() &&
        sys::read_process(run.pid).value_or(sys::ProcessEntry{}).is_suspended)
      throw sys::Error(sys::format("the sandbox {} is suspended; resume it with `fg` or `bg` first", name));
  }
}

std::optional<plan::Grant> live_grant_of(const config::Setting& flag) {
  auto grant = plan::Grant::of_any(config::option_for(flag.key).flag, flag.value);
  if (grant) grant->server = flag.server;
  return grant;
}

void change_sandbox(const std::string& name, const ipc::ChangeGrants& change) {
  for (const auto& note : answer_from<ipc::Changed>(name, change).notes) sys::tell(note);
}

std::optional<std::string> plead(const ipc::Plea& plea) {
  const std::string packet = plea.packet();
  ipc::Plea::parse(packet);  // So that a mistake is named even where nobody listens.
  const sys::Fd folder = sys::try_open(AT_FDCWD, std::string(plan::Asking::folder), O_PATH | O_DIRECTORY);
  const sys::Fd socket =
      folder ? sys::connect_unix(folder.get(), std::string(plan::Asking::socket), SOCK_SEQPACKET) : sys::Fd();
  if (!socket) return std::nullopt;
  sys::attempt(::send, socket.get(), packet.data(), packet.size(), MSG_NOSIGNAL);
  std::array<char, 2048> reply{};
  const ssize_t size = sys::attempt(::recv, socket.get(), reply.data(), reply.size(), 0);
  return size > 0 ? std::string(reply.data(), size) : "too many are asking; try again later";
}

}  // namespace hutch::cli
