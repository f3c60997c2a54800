#include "supervisor/mcp/servers.h"

#include <algorithm>

#include "planner/mcp/sharing.h"
#include "sys/unix_socket.h"

namespace hutch::supervisor {
namespace {

plan::Grants for_server(plan::Grants grants, const std::string& name) {
  for (auto& grant : grants) grant.server = name;
  return grants;
}

}  // namespace

McpServers::McpServers(sys::EventLoop& loop, const plan::Plan& plan, config::Policy& policy,
                       const config::Caller& caller, const sys::Fd& agents_view)
    : loop_(loop), plan_(plan), policy_(policy), caller_(caller), agents_view_(agents_view) {}

void McpServers::listen(int root) {
  if (plan_.servers.empty() && !plan_.speaks_acp) return;
  folder_ = sys::try_open_exact(sys::relative_path(plan::Asking::folder, "/"), O_PATH | O_DIRECTORY, root);
  for (const auto& planned : plan_.servers) add(planned);
}

void McpServers::add(plan::LocalServer planned) {
  sys::Fd listener = sys::listen_unix(folder_.get(), plan::server_socket(planned.key), SOCK_STREAM);
  Server& server = servers_.emplace_back(Server{std::move(planned), std::move(listener)});
  server.watch = loop_.on(server.listener.get(), [this, &server] { admit(server); });
}

Strings McpServers::keys() const {
  Strings keys;
  for (const auto& server : servers_) keys.push_back(server.planned.key);
  return keys;
}

ServerSandbox& McpServers::sandbox_of(Server& server) {
  // The command decides how often it tries.
  constexpr size_t most_starts = 10;
  if (!server.sandboxes.empty() && (!server.sandboxes.back().has_ended() || server.sandboxes.size() == most_starts))
    return server.sandboxes.back();
  ServerSandbox& sandbox = server.sandboxes.emplace_back(
      loop_, server.planned, planner::plan_server_sandbox(server.planned, policy_, plan_, caller_), agents_view_.get());
  sandbox.on_request = [this, &server, &sandbox] { pass_requests(server, sandbox); };
  return sandbox;
}

void McpServers::admit(Server& server) try {
  sys::Fd client(sys::attempt(::accept4, server.listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
  if (client) sandbox_of(server).connect(std::move(client));
} catch (const sys::Error&) {
  return;  // The client hears that it was hung up on. The command may have used up the caller's processes.
}

void McpServers::pass_requests(const Server& server, ServerSandbox& sandbox) const try {
  const plan::LocalServer& planned = server.planned;
  for (auto& request : sandbox.requests()) {
    request.grants = for_server(std::move(request.grants), planned.name);
    if (request.is_connection) request.reason += " from the MCP server " + planned.name;
    if (!planned.is_private && !request.grants.at(0).is_link())
      request.cautions.emplace_back("this server runs in the project, so the agent may be able to use what it gets");
    on_request(std::move(request));
  }
} catch (const sys::Error&) {
  return;  // It has ended, and its requests with it.
}

Strings McpServers::change(const plan::Grants& grants, bool revokes) {
  const std::string& name = grants.at(0).server;
  const auto is_it = [&](const Server& server) { return server.planned.name == name; };
  if (std::ranges::none_of(servers_, is_it)) {
    throw sys::Error(sys::format("no MCP server named {} has a sandbox of its own here; `hutch plan` lists them", name),
                     plan::needs_new_run);
  }
  const plan::Grants own = for_server(grants, "");
  Strings notes;
  for (auto& server : servers_) {
    if (!is_it(server)) continue;
    if (!server.planned.is_private && std::ranges::any_of(own, &plan::Grant::is_path))
      notes.emplace_back("this server runs in the project, so the agent may be able to use that path too");
    auto answer = sandbox_of(server).ask(ipc::ChangeGrants{.grants = own, .revokes = revokes});
    std::ranges::move(std::get<ipc::Changed>(answer).notes, std::back_inserter(notes));
  }
  // For a sandbox that has to start again.
  auto& settings = policy_.servers.by_name[name].settings;
  for (const auto& grant : own) {
    if (grant.is_link()) continue;
    const auto setting = config::Setting::flag(config::key_of(grant), grant.value);
    std::erase_if(settings, [&](const auto& old) { return old.key == setting.key && old.value == setting.value; });
    if (!revokes) settings.push_back(setting);
  }
  return notes;
}

void McpServers::refuse(const plan::Grants& grants) try {
  for (auto& server : servers_) {
    if (server.planned.name != grants.at(0).server || server.sandboxes.empty()) continue;
    for (const auto& request : server.sandboxes.back().requests()) {
      if (request.grants == for_server(grants, "")) server.sandboxes.back().ask(ipc::Refuse{request.id});
    }
  }
} catch (const sys::Error&) {
  return;  // It has ended, and its requests with it.
}

plan::Report McpServers::stop() {
  folder_.reset();
  plan::Report report;
  report.teardown.verified = true;
  for (const auto& server : servers_) {
    for (const auto& sandbox : server.sandboxes) sandbox.begin_stop();
  }
  for (auto& server : std::exchange(servers_, {})) {
    for (auto& sandbox : server.sandboxes) sandbox.finish(report);
  }
  return report;
}

void add_servers_report(plan::Report servers, plan::Report& run) {
  run.teardown.verified &= servers.teardown.verified;
  std::ranges::move(servers.teardown.survivors, std::back_inserter(run.teardown.survivors));
  std::ranges::move(servers.protected_changed, std::back_inserter(run.protected_changed));
  std::ranges::move(servers.denied, std::back_inserter(run.denied));
  for (auto& line : servers.warnings) {
    if (!sys::contains(run.warnings, line)) run.warnings.push_back(std::move(line));
  }
}

}  // namespace hutch::supervisor
