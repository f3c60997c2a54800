#include <algorithm>

#include "policy/planning.h"
#include "policy/quantities.h"
#include "protocol/names.h"
#include "sys/error.h"
#include "sys/files.h"
#include "sys/path.h"

namespace hutch::policy {
namespace {

using protocol::Relay;

constexpr size_t max_relays = 32;

class RelayPlanner {
 public:
  RelayPlanner(Planning& planning, const RelaySpec& spec)
      : planning_(planning), spec_(spec), relay_{.name = spec.name, .origin = spec.origin} {}

  void plan() {
    protocol::check_name(spec_.name, "relay name");
    read_upstream();
    read_routes();
    read_header();
    if (!read_secret()) return;
    if (!text("ca_file").empty()) relay_.ca_file = trusted_file("ca_file");
    protocol::NetworkPlan& network = planning_.plan.network;
    if (!network.isolated)
      refuse("it needs network isolation, or every local user could spend the credential; drop --host-network");
    if (network.relays.size() == max_relays) refuse("a run has at most " + std::to_string(max_relays) + " relays");
    const auto index = static_cast<uint16_t>(network.relays.size());
    const auto port = static_cast<uint16_t>(protocol::first_relay_port + index);
    network.listeners.push_back({.role = protocol::Listener::Role::relay,
                                 .address = sys::Address::v4(protocol::loopback_address),
                                 .port = port,
                                 .target = index});
    set_variable("url_env", "http://127.0.0.1:" + std::to_string(port));
    set_variable("key_env", "hutch-relay-placeholder");
    network.relays.push_back(std::move(relay_));
  }

 private:
  [[noreturn]] void refuse(const std::string& problem) const {
    throw sys::Error("cannot set up relay " + spec_.name + " (from " + spec_.origin + "): " + problem);
  }

  [[nodiscard]] Strings list(const std::string& key) const {
    return spec_.values.contains(key) ? spec_.values.at(key) : Strings{};
  }
  [[nodiscard]] std::string text(const std::string& key) const { return sys::join(list(key), ""); }

  void set_variable(const std::string& key, const std::string& value) {
    const std::string name = text(key);
    if (name.find('=') != std::string::npos || !sys::is_plain_text(name)) refuse(key + " must be a variable's name");
    if (!name.empty()) planning_.set_variable(name, value, spec_.origin);
  }

  void read_upstream() {
    const std::string url = text("upstream");
    relay_.tls = url.starts_with("https://");
    const size_t start = relay_.tls ? 8 : 7;
    if (!relay_.tls && !url.starts_with("http://")) refuse("upstream must be a URL such as https://api.example.com");
    const size_t slash = std::min(url.find('/', start), url.size());
    const auto place = protocol::split_host_port(url.substr(start, slash - start));
    const auto host = place ? protocol::canonical_host(place->host) : std::nullopt;
    const auto path = protocol::normal_request_path("/" + url.substr(slash));
    if (!place || !host || !path)
      refuse("upstream must be a URL such as https://api.example.com, without user or query");
    relay_.host = *host;
    relay_.port = place->port != 0 ? place->port : (relay_.tls ? 443 : 80);
    relay_.base_path = path->substr(0, path->find_last_not_of('/') + 1);
    const auto address = sys::Address::parse(*host);
    const auto scope = address ? protocol::scope_of(*address) : protocol::Scope::global;
    if (scope == protocol::Scope::unreachable)
      refuse("link-local, metadata and multicast addresses are never reachable");
    if (!relay_.tls && *host != "localhost" && scope != protocol::Scope::loopback)
      refuse("plain http would expose the secret; use https, or a loopback upstream");
  }

  void read_routes() {
    for (const auto& spelled : list("routes")) {
      const auto route = protocol::Route::parse(spelled);
      if (!route) refuse("'" + spelled + "' is not a route such as \"POST /v1/messages\"");
      relay_.routes.push_back(*route);
    }
    if (relay_.routes.empty()) refuse("it has no routes; list them, as in routes = [\"POST /v1/messages\"]");
  }

  void read_header() {
    const std::string header = text("header");
    const size_t colon = header.find(':');
    relay_.header = header.substr(0, colon);
    const bool is_token =
        !relay_.header.empty() &&
        sys::lowercase(relay_.header).find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_") == std::string::npos;
    if (!is_token || !sys::is_plain_text(header) || header.find("{secret}") == std::string::npos) {
      refuse("header must look like \"Authorization: Bearer {secret}\"");
    }
    relay_.header_value = sys::trim(std::string_view(header).substr(colon + 1));
  }

  std::string trusted_file(const std::string& key) {
    const auto path = planning_.absolute({.key = key, .value = text(key), .origin = spec_.origin});
    const Resolved file = path ? planning_.trust(*path, spec_.origin) : Resolved{};
    if (!S_ISREG(file.mode) || ::access(file.path.c_str(), R_OK) != 0)
      refuse(key + " " + text(key) + " is not a readable file");
    return file.path;
  }

  // False if the relay is optional and has no secret.
  bool read_secret() {
    protocol::Secret& secret = relay_.secret;
    const auto given = [&](const char* key) { return text(key).empty() ? 0 : 1; };
    if (given("secret.env") + given("secret.file") + given("secret.command") != 1)
      refuse("secret needs exactly one of env, file and command");
    secret.variable = text("secret.env");
    if (!secret.variable.empty()) {
      planning_.secret_variables.push_back(secret.variable);
      const char* value = std::getenv(secret.variable.c_str());  // Not copied: see plan_environment.
      if (value != nullptr && *value != '\0') return true;
      if (text("optional") != "true") refuse(secret.variable + " is not set; export it");
      planning_.plan.skipped.push_back(
          {.path = "relay " + spec_.name, .reason = secret.variable + " is not set", .origin = spec_.origin});
      return false;
    }
    if (given("secret.file") != 0) {
      secret.file = trusted_file("secret.file");
      planning_.secret_files.push_back({.path = secret.file, .origin = spec_.origin});
    } else {
      read_secret_command();
    }
    return true;
  }

  void read_secret_command() {
    protocol::Secret& secret = relay_.secret;
    Strings directories = sys::split(sys::get_env("PATH").value_or("/usr/bin:/bin"), ':');
    std::erase_if(directories, [&](const std::string& directory) {
      const Resolved resolved = planning_.resolver.resolve(directory);
      return !directory.starts_with('/') || planning_.is_tainted(resolved.path) ||
             planning_.planted_link(resolved) != nullptr;
    });
    secret.search_path = sys::join(directories, ":");
    secret.command = list("secret.command");
    std::string& program = secret.command.front();
    const auto found = program.find('/') == std::string::npos
                           ? sys::find_program(program, secret.search_path)
                           : planning_.absolute({.key = "secret.command", .value = program, .origin = spec_.origin});
    if (!found || ::access(found->c_str(), X_OK) != 0)
      refuse("the secret command " + program + " is not an executable on PATH outside the writable grants");
    program = *found;
    // The program, and any script that it is given.
    for (const auto& word : secret.command) {
      if (word.starts_with('/') && S_ISREG(planning_.resolver.resolve(word).mode)) planning_.trust(word, spec_.origin);
    }
  }

  Planning& planning_;
  const RelaySpec& spec_;
  Relay relay_;
};

}  // namespace

void plan_relays(Planning& planning) {
  for (const auto& spec : planning.policy.relays) RelayPlanner(planning, spec).plan();
  protocol::NetworkPlan& network = planning.plan.network;
  std::ranges::stable_partition(network.listeners, [](const auto& listener) { return !listener.on_host(); });
  // These decide which servers the gateway gives a secret to.
  for (const char* variable : {"SSL_CERT_FILE", "SSL_CERT_DIR"}) {
    const auto path = network.relays.empty() ? std::nullopt : sys::get_env(variable);
    if (path && planning.resolver.resolve(*path).exists()) planning.trust(*path, variable);
  }
}

}  // namespace hutch::policy
