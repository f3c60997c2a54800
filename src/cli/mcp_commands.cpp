#include "cli/mcp_commands.h"

#include <algorithm>

#include "cli/project_policy.h"
#include "config/merge.h"
#include "plan/installation.h"
#include "settings/server_values.h"
#include "supervisor/editor/browser.h"
#include "supervisor/launch/gateway_host.h"
#include "sys/error.h"
#include "sys/files.h"

namespace hutch::cli {
namespace {

using config::Key;
using config::Setting;

std::string server_named_in(const Arguments& arguments) {
  return plan::server_name(arguments.get("mcp").value().value);
}

// The servers that the agents would have here.
struct KnownServers {
  KnownServers(const Arguments& arguments, const Strings& only, const config::Caller& caller) {
    const sys::HostFiles files;
    const auto facts = planner::Facts::of_host(files, caller);
    for (const auto& agent : only.empty() ? config::profile_names(caller) : only) {
      Arguments run{.settings = {Setting::flag(Key::profile, agent), Setting::flag(Key::repo, "true")}};
      std::ranges::copy_if(arguments.settings, std::back_inserter(run.settings),
                           [](const Setting& setting) { return setting.key == Key::project; });
      if (caller.home.is_within(caller.directory) && run.settings.size() == 2)
        run.settings.push_back(Setting::flag(Key::project_mode, "none"));
      try {
        if (config::command_of(agent, caller).empty()) continue;
        plan::Plan plan = ProjectPolicy(run, facts).make_plan(facts);
        for (const auto& server : plan.servers) local.push_back(server.name);
        std::ranges::move(plan.network.servers, std::back_inserter(remote));
      } catch (const sys::Error& error) {
        if (!only.empty()) throw;
        faults.push_back(sys::format("; {} could not be asked: {}", agent, error.what()));
      }
    }
  }

  [[noreturn]] void refuse(const std::string& name, std::string_view kind, Strings names) const {
    std::ranges::sort(names);
    names.erase(std::ranges::unique(names).begin(), names.end());
    throw sys::Error(sys::format("your settings have no MCP server {} that {}; {}{}", name, kind,
                                 names.empty() ? "they have none" : "they have " + sys::listed(names, 20),
                                 sys::join(faults, "")));
  }

  Strings local;
  std::vector<plan::RemoteServer> remote;
  Strings faults;
};

plan::RemoteServer find_remote_server(const Arguments& arguments, const config::Caller& caller) {
  const std::string name = server_named_in(arguments);
  if (arguments.operands.size() > 1) throw sys::Error("--mcp takes at most an agent's name after it");
  KnownServers known(arguments, arguments.operands, caller);
  Strings names;
  for (const auto& server : known.remote) names.push_back(server.name);
  std::erase_if(known.remote, [&](const plan::RemoteServer& server) { return server.name != name; });
  if (known.remote.empty()) known.refuse(name, "is at a URL", names);
  // Of one agent's, the later is the project's own, which wins.
  const auto differs = [&](const plan::RemoteServer& other) { return other.login != known.remote.back().login; };
  if (arguments.operands.empty() && std::ranges::any_of(known.remote, differs))
    throw sys::Error(sys::format("your agents have different servers named {}; add the agent's name", name));
  return std::move(known.remote.back());
}

// Fills in the URL that leads there.
sys::Fd listen_for_browser(std::string& redirect_url) {
  uint16_t port = 0;
  if (!redirect_url.empty()) {
    const Strings parts = sys::split(redirect_url, '/');
    const auto place = parts.size() > 1 && parts[0] == "http:" ? rules::split_host_port(parts[1]) : std::nullopt;
    if (!place || place->port == 0 || !sys::is_one_of(place->host, {"localhost", "127.0.0.1"}))
      throw sys::Error("the server's redirect URL must be http://localhost:PORT/...; change it in your settings");
    port = place->port;
  }
  sys::Fd listener = sys::open_socket(AF_INET, SOCK_STREAM);
  sys::serve_on(listener.get(), sys::Address::v4(plan::loopback_address), port);
  if (redirect_url.empty()) redirect_url = sys::format("http://127.0.0.1:{}/callback", sys::local_port(listener.get()));
  return listener;
}

void open_page(const std::string& url, const config::Caller& caller) {
  if (!sys::is_plain_text(url) || !url.starts_with("http")) throw sys::Error("the server's sign-in page is no URL");
  sys::tell("sign in with your browser, at " + url);
  supervisor::open_in_browser(url, caller);
}

// Returns the tokens.
std::string sign_in(ipc::SignIn order, const config::Caller& caller) {
  const sys::Fd listener = listen_for_browser(order.redirect_url);
  auto [channel, theirs] = ipc::GatewayChannel::pair();
  const sys::Child gateway = sys::spawn({.arguments = {plan::helper_path("hutch-gateway"), "mcp-login"},
                                         .environment = supervisor::gateway_environment(),
                                         .descriptors = {-1, -1, -1, theirs.fd()},
                                         .directory = "/"});
  theirs.close();
  channel.send(order, {listener.get()});
  while (auto news = channel.receive()) {
    if (const auto* page = news->as<ipc::OpenPage>()) open_page(page->url, caller);
    if (const auto* warning = news->as<ipc::Warning>()) sys::tell(warning->text);
    if (const auto* failure = news->as<ipc::Failure>()) throw failure->error();
    if (const auto* done = news->as<ipc::Done>()) return done->text;
  }
  throw sys::Error("the helper that logs in has ended");
}

}  // namespace

Arguments aimed_at_server(Arguments arguments) {
  if (!arguments.has("mcp")) return arguments;
  if (arguments.all("mcp").size() > 1) throw sys::Error("--mcp names one server; run the command once for each");
  for (auto& setting : arguments.settings) {
    if (setting.key != Key::project) setting.server = server_named_in(arguments);
  }
  return arguments;
}

void check_server_takes_grants(const Arguments& arguments) {
  if (!arguments.has("mcp")) return;
  const KnownServers known(arguments, {}, config::Caller::current());
  const std::string name = server_named_in(arguments);
  // The fault may be the very thing that this grant mends.
  if (!sys::contains(known.local, name) && (known.faults.empty() || !known.local.empty()))
    known.refuse(name, "runs in a sandbox of its own", known.local);
}

int log_in_to_server(const Arguments& arguments) {
  const auto caller = config::Caller::current();
  for (const auto& setting : arguments.settings) {
    if (setting.key != Key::allow_address && setting.key != Key::project)
      throw sys::Error(sys::format("{} has no part in a server's login; leave it out", setting.origin.text));
  }
  const plan::RemoteServer server = find_remote_server(arguments, caller);
  const plan::OAuthClient& client = server.definition.client;
  const sys::Path file = server.login / plan::login_tokens_file;
  ipc::SignIn order{.url = settings::filled_in(server.definition.url, sys::get_env),
                    .client_id = settings::filled_in(client.id, sys::get_env),
                    .client_secret = settings::filled_in(client.secret, sys::get_env),
                    .scope = client.scope,
                    .metadata_url = client.metadata_url,
                    .redirect_url = client.redirect_url,
                    .earlier_login = sys::try_read_file(file).value_or("")};
  // Claude Code keeps a client's secret in its keyring, and takes it from this variable too.
  if (order.client_secret.empty() && !order.client_id.empty())
    order.client_secret = sys::get_env("MCP_CLIENT_SECRET").value_or("");
  for (const auto& range : config::make_policy(arguments.settings, caller).network.addresses)
    order.addresses.push_back(range.value);
  std::string tokens;
  try {
    tokens = sign_in(std::move(order), caller);
  } catch (const sys::Error& error) {
    throw sys::Error(sys::format("cannot log in to the MCP server {}: {}", server.name, error.what()));
  }
  sys::make_directories(server.login);
  const sys::Fd lock = sys::lock_directory(server.login);
  sys::replace_file(file, tokens);
  sys::tell(
      sys::format("{0} is logged in for all projects and agents, and its tokens stay outside; to end that: hutch "
                  "logout --mcp {0}",
                  server.name));
  return 0;
}

int log_out_of_server(const Arguments& arguments) {
  const plan::RemoteServer server = find_remote_server(arguments, config::Caller::current());
  if (!sys::try_lstat(server.login)) {
    sys::tell(sys::format("`hutch login --mcp {}` keeps no login", server.name));
    return 0;
  }
  const sys::Fd lock = sys::lock_directory(server.login);
  sys::remove_tree(server.login);
  sys::tell("the tokens are removed, and running sandboxes have lost them too; only the server's site can revoke them");
  return 0;
}

}  // namespace hutch::cli
