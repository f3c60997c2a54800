#include "supervisor/credentials/errands.h"

#include <poll.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include <algorithm>

#include "git/history_proof.h"
#include "git/push.h"
#include "git/remotes.h"
#include "ipc/capture.h"
#include "ipc/wire.h"
#include "planner/packages/package_tools.h"
#include "settings/guarded_io.h"
#include "supervisor/credentials/push_record.h"
#include "supervisor/credentials/secret_source.h"
#include "supervisor/credentials/server_access.h"
#include "supervisor/editor/ide_paths.h"
#include "sys/error.h"
#include "sys/temporary.h"
#include "sys/unix_socket.h"

namespace hutch::supervisor {
namespace {

using ErrandKind = ipc::Errand::Kind;

// Time enough to unlock a keychain, or touch a key.
constexpr Milliseconds person_deadline{120'000};

// With a stream, that is its input and output, and it may take any time.
ipc::Done run_outside(const ErrandRunner& runner, Strings command, std::string_view input = "",
                      const Strings& variables = {}) {
  const std::string& search_path = runner.network.lending.search_path;
  if (!command.at(0).starts_with('/'))
    command[0] = sys::find_program(command[0], search_path).value_or("/usr/bin/" + command[0]);
  Strings environment = outside_environment(search_path);
  environment.insert(environment.end(), variables.begin(), variables.end());
  const std::array files{sys::memory_file(input), sys::memory_file(""), sys::memory_file("")};
  const bool streams = runner.stream >= 0;
  sys::Child child = sys::spawn({.arguments = command,
                                 .environment = environment,
                                 .descriptors = {streams ? runner.stream : files[0].get(),
                                                 streams ? runner.stream : files[1].get(), files[2].get()},
                                 .directory = "/"});
  std::array<pollfd, 2> waited{{{runner.asker.fd(), POLLIN, 0}, {child.pidfd(), POLLIN, 0}}};
  sys::attempt(::poll, waited.data(), waited.size(), streams ? -1 : static_cast<int>(person_deadline.count()));
  if (waited[1].revents == 0) {
    ::kill(-child.pid(), SIGKILL);
    throw sys::Error(sys::format("{} did not finish within 2 minutes", sys::base_name(command[0])));
  }
  const int status = sys::shell_status(child.wait());
  return {.text = sys::read_from_start(files[1]), .errors = sys::read_from_start(files[2]), .status = status};
}

ipc::Done ask_credential_helper(const ErrandRunner& runner, const plan::GitRemote& remote) {
  const git::Url own = git::parse_url(remote.url_with_login).value_or(git::Url{});
  if (remote.url_with_login != remote.url && !own.has_password) return {.text = sys::format("username={}\n", own.user)};
  Strings command{"git"};
  for (const auto& file : runner.network.lending.git_includes)
    command.insert(command.end(), {"-c", "include.path=" + file});
  command.insert(command.end(), {"credential", "fill"});
  ipc::Done done = run_outside(runner, command, sys::format("url={}\n\n", remote.url_with_login));
  done.errors.clear();  // A helper may say more than the command should hear.
  return done;
}

ipc::Done run_ssh(const ErrandRunner& runner, const plan::GitRemote& remote, const std::string& there) {
  if (!remote.uses_ssh) throw sys::Error("that remote is not on ssh");
  const std::string& ssh = runner.network.lending.ssh_command;
  Strings command{"/bin/sh", "-c", ssh + " \"$@\"", ssh, "-a", "-x", "-T", "-o", "ClearAllForwardings=yes"};
  Strings variables;
  if (runner.errand.text == "version=2") {
    command.insert(command.end(), {"-o", "SendEnv=GIT_PROTOCOL"});
    variables.emplace_back("GIT_PROTOCOL=version=2");
  }
  if (remote.port != 0) command.insert(command.end(), {"-p", std::to_string(remote.port)});
  command.insert(command.end(), {remote.ssh_destination(), there});
  return run_outside(runner, command, "", variables);
}

ipc::Done run_git_errand(const ErrandRunner& runner) {
  const plan::GitRemote& remote = runner.network.lending.remotes.at(runner.errand.index);
  const ErrandKind kind = runner.errand.kind;
  const bool writes = kind == ErrandKind::git_push || (kind == ErrandKind::lfs_login && runner.errand.text == "upload");
  if (writes && !remote.takes_pushes) throw sys::Error("that remote takes no pushes");
  if (kind == ErrandKind::git_password) return ask_credential_helper(runner, remote);
  if (kind == ErrandKind::lfs_login) {
    return run_ssh(runner, remote,
                   sys::format("git-lfs-authenticate {} {}", remote.path, writes ? "upload" : "download"));
  }
  return run_ssh(runner, remote, sys::format("git-{}-pack '{}'", writes ? "receive" : "upload", remote.path));
}

// Git runs inside, where the commits are. What it prints is only passed on, and the gateway checks each commit's hash.
ipc::Done run_push_errand(const ErrandRunner& runner, sys::Fd& evidence) {
  const plan::Lending& lending = runner.network.lending;
  const std::string& remote = lending.remotes.at(runner.errand.index).url;
  const auto update = git::Push::Update::parse(runner.errand.text);
  if (!update || !git::is_permitted_ref(update->ref, lending.push_patterns))
    throw sys::Error("that is no permitted push");
  if (runner.errand.kind == ErrandKind::note_push) {
    record_push(lending.push_record, remote, *update);
    return {};
  }
  std::string kept = commit_to_keep(lending.push_record, remote, *update);
  if (kept.empty()) return {};
  const char* script =
      R"(export GIT_NO_REPLACE_OBJECTS=1; git rev-list --ancestry-path "$0..$1" | git cat-file --batch)";
  evidence = sys::memory_file(
      ipc::capture(runner.spawner, {.arguments = {"/bin/sh", "-c", script, kept, update->to}, .contained = true},
                   {.deadline = person_deadline, .max_bytes = git::max_evidence_bytes})
          .output);
  return {.text = std::move(kept)};
}

ipc::Done sign_object(const ErrandRunner& runner) {
  const plan::Lending& lending = runner.network.lending;
  const std::string& text = runner.errand.text;
  if (!lending.signer) throw sys::Error("no key is lent for signing; start again with --git-sign");
  if (!git::is_signable(text)) throw sys::Error("only commits and tags are signed");
  const auto& [uses_ssh, program, key] = *lending.signer;
  if (!uses_ssh) return run_outside(runner, {program, "--status-fd=2", "-bsau", key}, text);

  // With files, as git does it: password managers' signers take nothing else.
  const sys::TemporaryDirectory folder(lending.scratch / ".sign");
  const std::string key_file = key.starts_with('/') ? key : folder.path() + "/key";
  if (key_file != key) sys::replace_file(key_file, key + '\n', false);
  const std::string object = folder.path() + "/object";
  sys::replace_file(object, text, false);
  ipc::Done done = run_outside(runner, {program, "-Y", "sign", "-n", "git", "-f", key_file, object});
  if (done.status == 0) done = {.text = sys::read_file(object + ".sig")};
  return done;
}

ipc::Done find_known_host(const ErrandRunner& runner) {
  ipc::Done found;
  for (const auto& file : runner.network.lending.known_hosts)
    found.text += run_outside(runner, {"ssh-keygen", "-F", runner.errand.text, "-f", file}).text;
  return found;
}

sys::Fd open_users_agent(const sys::Path& socket) {
  sys::Fd connection =
      sys::connect_unix(sys::open_exact(socket.parent(), O_PATH | O_DIRECTORY).get(), socket.name(), SOCK_STREAM);
  if (!connection) sys::fail("reach your ssh-agent");
  return connection;
}

ipc::Done run_login_errand(const ErrandRunner& runner, sys::Fd& lock) {
  const uint32_t index = runner.errand.index;
  const sys::Path& login = runner.errand.is_for_server ? runner.network.servers.at(index).login
                                                       : runner.network.relays.at(index).secret.login;
  const sys::Path file = login / plan::login_tokens_file;
  if (login.empty() || !sys::try_lstat(login)) return {};
  if (runner.errand.kind == ErrandKind::lock_login) lock = sys::lock_directory(login);
  if (runner.errand.kind != ErrandKind::store_login) return {.text = sys::try_read_file(file).value_or("")};
  sys::replace_file(file, runner.errand.text);
  return {};
}

ipc::Done find_registry_login(const plan::Registry& registry) {
  const config::Caller caller = config::Caller::current();
  const auto read = [](const sys::Path& file) { return settings::read_exactly(file); };
  const planner::RegistrySettings found =
      planner::read_registry_settings(planner::tool_of(registry.ecosystem), registry.settings, read, caller);
  const plan::RegistryLogin* login = found.login_for(registry);
  if (login == nullptr) throw sys::Error("it is no longer in your settings");
  ipc::WireWriter writer;
  writer(*login);
  return {.text = writer.take()};
}

}  // namespace

bool ErrandRunner::is_in_plan() const {
  if (errand.is_for_server) {
    using enum ErrandKind;
    return errand.index < network.servers.size() &&
           std::ranges::count(std::array{secret, read_login, lock_login, store_login}, errand.kind) > 0;
  }
  const plan::Lending& lending = network.lending;
  const auto* relay = errand.index < network.relays.size() ? &network.relays[errand.index] : nullptr;
  const auto* remote = errand.index < lending.remotes.size() ? &lending.remotes[errand.index] : nullptr;
  switch (errand.kind) {
    case ErrandKind::secret:
      return relay != nullptr && relay->secret_of(errand.text) != nullptr;
    case ErrandKind::read_login:
    case ErrandKind::lock_login:
    case ErrandKind::store_login:
      return relay != nullptr && !relay->secret.login.empty();
    case ErrandKind::git_password:
      return remote != nullptr && !remote->uses_ssh;
    case ErrandKind::git_fetch:
    case ErrandKind::git_push:
      return remote != nullptr && stream >= 0;
    case ErrandKind::lfs_login:
      return remote != nullptr && stream < 0;
    case ErrandKind::trace_push:
    case ErrandKind::note_push:
      return remote != nullptr && remote->takes_pushes;
    case ErrandKind::ide_token:
    case ErrandKind::ide_path:
      return network.ide.has_value();
    case ErrandKind::registry_login:
      return errand.index < network.packages.registries.size() && network.packages.registries[errand.index].has_login;
    case ErrandKind::sign:
      return errand.index == 0 && stream < 0;
    case ErrandKind::known_host:
    case ErrandKind::open_agent:
      return errand.index == 0 && stream < 0 && !lending.ssh_keys.empty();
  }
  return false;
}

bool ErrandRunner::may_be_slow() const {
  if (errand.kind == ErrandKind::secret && errand.is_for_server)
    return !network.servers.at(errand.index).definition.headers_helper.empty();
  if (errand.kind == ErrandKind::secret)
    return !network.relays.at(errand.index).secret_of(errand.text)->command.empty();
  return errand.kind != ErrandKind::read_login && errand.kind != ErrandKind::store_login &&
         errand.kind != ErrandKind::note_push && errand.kind != ErrandKind::ide_token &&
         errand.kind != ErrandKind::ide_path && errand.kind != ErrandKind::registry_login;
}

ipc::Done ErrandRunner::run(sys::Fd& result) const {
  switch (errand.kind) {
    case ErrandKind::secret:
      if (errand.is_for_server) return {.text = fetch_server_access(network.servers.at(errand.index), asker)};
      return {.text = fetch_secret(*network.relays.at(errand.index).secret_of(errand.text), asker)};
    case ErrandKind::read_login:
    case ErrandKind::lock_login:
    case ErrandKind::store_login:
      return run_login_errand(*this, result);
    case ErrandKind::ide_token:
      return {.text = fetch_secret(network.ide->token, asker)};
    case ErrandKind::ide_path:
      return {.text = path_for_ide(*network.ide, errand.text, errand.index != 0)};
    case ErrandKind::registry_login:
      return find_registry_login(network.packages.registries.at(errand.index));
    case ErrandKind::sign:
      return sign_object(*this);
    case ErrandKind::known_host:
      return find_known_host(*this);
    case ErrandKind::open_agent:
      result = open_users_agent(network.lending.agent_socket);
      return {};
    case ErrandKind::trace_push:
    case ErrandKind::note_push:
      return run_push_errand(*this, result);
    case ErrandKind::git_password:
    case ErrandKind::git_fetch:
    case ErrandKind::git_push:
    case ErrandKind::lfs_login:
      return run_git_errand(*this);
  }
  throw sys::Error("no such errand");
}

}  // namespace hutch::supervisor
