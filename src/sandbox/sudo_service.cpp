#include "sandbox/sudo_service.h"

#include <algorithm>

#include "sandbox/accounts.h"
#include "sandbox/session_leader.h"
#include "sys/files.h"
#include "sys/unix_socket.h"

namespace hutch::sandbox {
namespace {

// Of all that sudoers can say, only a rule for everything with no password counts.
bool has_sudoers_rule(const Account& account) {
  Strings subjects{"ALL", account.name};
  for (const auto& group : groups_of(account)) subjects.push_back("%" + group.second);
  Strings files{"/etc/sudoers"};
  for (const auto& entry : sys::try_list_directory("/etc/sudoers.d")) {
    if (entry.name.find_first_of(".~") == std::string::npos) files.push_back("/etc/sudoers.d/" + entry.name);
  }
  const auto grants_all = [&](std::string_view line) {
    line = sys::trim(line.substr(0, line.find('#')));
    const size_t end = std::min(line.find_first_of(" \t"), line.size());
    std::string rule(line.substr(end));
    std::erase_if(rule, [](char c) { return c == ' ' || c == '\t'; });
    return sys::contains(subjects, line.substr(0, end)) &&
           sys::is_one_of(rule, {"ALL=(ALL)NOPASSWD:ALL", "ALL=(ALL:ALL)NOPASSWD:ALL", "ALL=(root)NOPASSWD:ALL",
                                 "ALL=NOPASSWD:ALL"});
  };
  return std::ranges::any_of(files, [&](const std::string& file) {
    return std::ranges::any_of(sys::split(sys::try_read_file(file).value_or(""), '\n'), grants_all);
  });
}

// Empty if the peer may use sudo.
std::string sudo_refusal(int connection) {
  ucred peer{};
  socklen_t size = sizeof peer;
  sys::must("identify the caller", ::getsockopt, connection, SOL_SOCKET, SO_PEERCRED, &peer, &size);
  const Account caller = find_account(std::to_string(peer.uid)).value();
  const auto guest = find_account(std::string(plan::guest_name));
  if (peer.uid == 0 || (guest && guest->uid == peer.uid) || has_sudoers_rule(caller)) return "";
  return sys::format("{0} may not use sudo; as root, add the line '{0} ALL=(ALL) NOPASSWD: ALL' to /etc/sudoers",
                     caller.name);
}

// The leader has the command's ids, so signals and the end of the caller are heard here.
void relay_session(const ipc::SessionChannel& caller, const ipc::SessionChannel& leader) {
  sys::EventLoop loop;
  pid_t command = 0;
  bool is_over = false;
  sys::Watch from_caller;
  const auto hear_caller = [&] {
    auto news = caller.receive();
    const auto* wanted = news ? news->as<ipc::Signal>() : nullptr;
    ::kill(-command, wanted != nullptr ? wanted->number : SIGKILL);
    if (wanted == nullptr) from_caller.reset();
  };
  const sys::Watch from_leader = loop.on(leader.fd(), [&] {
    auto news = leader.receive();
    is_over = !news;
    if (!news) return;
    caller.send(news->message, sys::numbers_of(news->descriptors));
    if (const auto* started = news->as<ipc::Started>()) {
      command = started->pid;
      from_caller = loop.on(caller.fd(), hear_caller);
    }
    is_over = news->as<ipc::Exited>() != nullptr;
  });
  while (!is_over) loop.run_once();
}

int serve_sudo(plan::ProcessPlan process, int connection) {
  sys::close_others({connection, process.guest_namespace});
  const ipc::SessionChannel caller{sys::Fd(connection)};
  if (const std::string refusal = sudo_refusal(connection); !refusal.empty())
    return caller.send(ipc::NotStarted{.status = 1, .message = refusal}) ? 0 : 1;
  auto news = ipc::SpawnChannel(sys::duplicate(connection)).receive();
  const auto* asked = news ? news->as<ipc::Spawn>() : nullptr;
  if (asked == nullptr || news->descriptors.size() != 4) return 1;
  const ipc::Spawn request{.arguments = asked->arguments,
                           .environment = asked->environment,
                           .directory = asked->directory,
                           .terminal = asked->terminal,
                           .user = asked->user};
  sys::must("enter the caller's directory", ::fchdir, news->descriptors[0].get());
  process.directory = {};
  news->descriptors.erase(news->descriptors.begin());
  auto ends = ipc::SessionChannel::pair();
  sys::fork_child([&] {
    return lead_session(process, request, sys::numbers_of(news->descriptors), ends.second);
  }).abandon();
  news.reset();
  ends.second.close();
  relay_session(caller, ends.first);
  return 0;
}

}  // namespace

SudoService::SudoService(sys::EventLoop& loop, const plan::ProcessPlan& process) : process_(process) {
  if (process.guest != plan::Guest::machine) return;
  const sys::Path path(plan::sudo_socket);
  listener_ =
      sys::listen_unix(sys::open_file(path.parent(), O_PATH).get(), path.name(), SOCK_SEQPACKET | SOCK_NONBLOCK);
  sys::must("open sudo to all users", ::chmod, path.c_str(), 0666);
  watch_ = loop.on(listener_.get(), [this] { admit(); });
}

// Init itself reads nothing that a command sends.
void SudoService::admit() const try {
  const sys::Fd connection(::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
  if (connection) sys::fork_child([&] { return serve_sudo(process_, connection.get()); }).abandon();
} catch (const sys::Error&) {
  return;  // The caller sees its connection close, and says so.
}

}  // namespace hutch::sandbox
