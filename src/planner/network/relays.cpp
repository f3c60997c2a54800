#include "planner/network/relays.h"

#include <algorithm>

#include "plan/names.h"
#include "planner/credentials/remotes.h"
#include "planner/files/imports.h"
#include "planner/network/provider.h"
#include "settings/shapes.h"
#include "settings/stand_ins.h"
#include "sys/error.h"

namespace hutch::planner {
namespace {

using plan::Relay;

constexpr size_t max_relays = 32;

class RelayPlanner {
 public:
  RelayPlanner(const config::Asked<config::RelaySpec>& asked, const Policy& policy, const Site& site,
               const PlannedLogins& logins)
      : spec_(asked.value),
        login_(logins.in_use.contains(spec_.secret_login) ? &logins.in_use.at(spec_.secret_login) : nullptr),
        origin_(asked.origin),
        policy_(policy),
        site_(site),
        callers_url_(chosen_url(asked, policy, site)),
        callers_key_(chosen_key(asked, policy, site)) {
    plan::check_name(spec_.name, "relay name");
    for (const auto* name : {&spec_.url_env, &spec_.key_env}) {
      if (name->find('=') != std::string::npos || !sys::is_plain_text(*name))
        refuse("url_env and key_env must be variables' names");
    }
    const int sources = (spec_.secret_variable.empty() ? 0 : 1) + (spec_.secret_file.empty() ? 0 : 1) +
                        (spec_.secret_command.empty() ? 0 : 1) + (spec_.secret_login.empty() ? 0 : 1) +
                        (spec_.secret_is_given ? 1 : 0);
    if (sources != 1) refuse("secret needs exactly one of env, file, command, login and api");
    if (!has_secret() && !spec_.optional && spec_.secret_login.empty())
      refuse(spec_.secret_variable + " is not set; export it");
    if ((!spec_.url_setting.empty() && !spec_.follows_url_env) ||
        (!spec_.key_setting.empty() && spec_.secret_variable.empty()))
      refuse("url_setting needs follow_url_env, and key_setting needs secret.env");
    if (spec_.intercepts && (!spec_.url_env.empty() || spec_.keeps_own_credentials))
      refuse("url_env and own_credentials have no meaning with intercept; remove them");
    if (!spec_.intercepts && (spec_.is_github || !spec_.secret_login.empty()))
      refuse("github and secret.login need intercept = true");
  }

  [[nodiscard]] bool has_secret() const {
    if (!spec_.secret_login.empty()) return login_ != nullptr;
    return spec_.secret_variable.empty() || callers_key_;
  }
  // Without a secret it is still the way to the caller's own gateway, for an agent that is logged in.
  [[nodiscard]] bool is_only_a_way() const { return !has_secret() && callers_url_ && spec_.keeps_own_credentials; }

  [[nodiscard]] const std::string& url() const { return callers_url_ ? callers_url_->url : spec_.upstream; }

  // The file that shows a login of the agent's own, on the host or in its state.
  [[nodiscard]] std::optional<std::string> own_login(const Layout& layout) const {
    for (const auto& [file, sign] : spec_.unless) {
      const auto spelled = place_of(file, origin_, site_);
      if (!spelled) continue;
      const auto store = layout.store_of(site_.files.resolve(sys::parent_path(*spelled)).path);
      Strings places{original_of(*spelled, policy_, site_)};
      if (store && site_.files.resolve(*store / sys::base_name(*spelled)).links.empty())
        places.push_back(*store / sys::base_name(*spelled));
      for (const auto& place : places) {
        const std::string text = site_.files.read(place, sys::mebibyte).value_or("");
        if (text.find(sign) != std::string::npos && !settings::holds_stand_ins(text)) return file;
      }
    }
    return std::nullopt;
  }

  Relay plan(const rules::HostRules& rules, const Checkout& checkout, std::vector<Trusted>& trusted,
             Notes& notes) const {
    Relay relay{.name = spec_.name,
                .origin = origin_,
                .intercepts = spec_.intercepts,
                .is_github = spec_.is_github,
                .is_requested = spec_.is_requested};
    read_upstream(relay);
    if (relay.is_github) find_repositories(relay, checkout, notes);
    if (login_ != nullptr && !spec_.login_command.empty())
      relay.tokens = login_->is_being_made ? Relay::Tokens::issues : Relay::Tokens::renews;
    read_routes(relay);
    read_header(relay);
    if (has_secret()) relay.secret = read_secret(trusted);
    if (!spec_.ca_file.empty()) relay.ca_file = trusted.emplace_back(trusted_file("ca_file", spec_.ca_file)).path;
    if (spec_.keeps_own_credentials) {
      // With its own credential a command could send data to its own account, so the host must be open to it anyway.
      relay.own_credential =
          rules.check_host(relay.host, relay.port) ? Relay::OwnCredential::refused : Relay::OwnCredential::passed_on;
    }
    return relay;
  }

  [[noreturn]] void refuse(std::string_view problem) const {
    throw sys::Error(sys::format("cannot set up relay {} (from {}): {}", spec_.name, origin_.text, problem));
  }

 private:
  void read_upstream(Relay& relay) const {
    const std::string url = this->url();
    const std::string source = callers_url_ ? "your " + callers_url_->source : "upstream";
    relay.tls = url.starts_with("https://");
    const size_t start = relay.tls ? 8 : 7;
    if (!relay.tls && !url.starts_with("http://")) refuse(source + " must be a URL such as https://api.example.com");
    const size_t slash = std::min(url.find('/', start), url.size());
    const auto place = rules::split_host_port(url.substr(start, slash - start));
    const auto host = place ? rules::canonical_host(place->host) : std::nullopt;
    const auto path = rules::normal_request_path("/" + url.substr(slash));
    if (!place || !host || !path)
      refuse(source + " must be a URL such as https://api.example.com, without user or query");
    relay.host = *host;
    relay.port = place->port != 0 ? place->port : (relay.tls ? 443 : 80);
    relay.base_path = path->substr(0, path->find_last_not_of('/') + 1);
    const auto address = sys::Address::parse(*host);
    const auto scope = address ? rules::scope_of(*address) : rules::AddressScope::global;
    if (scope == rules::AddressScope::unreachable)
      refuse("link-local, metadata and multicast addresses are never reachable");
    if (relay.intercepts && (!relay.tls || address || *host == "localhost"))
      refuse("intercept needs an https upstream with a host's name; use url_env instead");
    if (!relay.tls && *host != "localhost" && scope != rules::AddressScope::loopback)
      refuse(sys::format("plain http would expose the secret; use https for {}, or a loopback address", source));
  }

  void find_repositories(Relay& relay, const Checkout& checkout, Notes& notes) const {
    const ProjectRemotes remotes = find_remotes(site_, checkout);
    note_unconfirmed(remotes, false, notes);
    for (const auto& remote : remotes.confirmed) {
      const git::Url url = git::parse_url(remote.url).value_or(git::Url{});
      const std::string host = sys::lowercase(url.host.starts_with("ssh.") ? url.host.substr(4) : url.host);
      Strings parts = sys::split(sys::lowercase(url.path), '/');
      // Submodules have no way to push, and are other people's as a rule.
      const bool is_own = remote.is_for_push || std::ranges::any_of(remotes.confirmed, [&](const auto& other) {
                            return other.name == remote.name && other.is_for_push;
                          });
      if ((relay.host != host && relay.host != "api." + host) || parts.size() != 2 || !is_own) continue;
      if (parts[1].ends_with(".git")) parts[1].resize(parts[1].size() - 4);
      const std::string name = sys::join(parts, "/");
      if (!sys::contains(relay.repositories, name)) relay.repositories.push_back(name);
      if (remotes.takes_pushes(remote) && !sys::contains(relay.push_repositories, name))
        relay.push_repositories.push_back(name);
    }
    if (relay.repositories.empty()) {
      notes.warnings.push_back(
          sys::format("relay {} reaches no repository, since the project has no remote there", relay.name));
    }
  }

  [[nodiscard]] std::vector<rules::Route> routes_of(const Strings& list, const Relay& relay) const {
    constexpr std::string_view slot = "{repository}";
    std::vector<rules::Route> routes;
    for (const auto& spelled : list) {
      const size_t at = relay.is_github ? spelled.find(slot) : std::string::npos;
      const Strings& repositories = spelled.starts_with("GET ") ? relay.repositories : relay.push_repositories;
      for (const auto& repository : at == std::string::npos ? Strings(1) : repositories) {
        const auto route = rules::Route::parse(
            repository.empty() ? spelled : std::string(spelled).replace(at, slot.size(), repository));
        if (!route) refuse(sys::format(R"('{}' is not a route such as "POST /v1/messages")", spelled));
        routes.push_back(*route);
      }
    }
    return routes;
  }

  void read_routes(Relay& relay) const {
    if (spec_.routes.empty()) refuse(R"(it has no routes; list them, as in routes = ["POST /v1/messages"])");
    relay.routes = routes_of(spec_.routes, relay);
    relay.quiet_routes = routes_of(spec_.quiet_routes, relay);
    if (relay.tokens != Relay::Tokens::none && (relay.routes.size() != 1 || relay.routes[0].method != "POST"))
      refuse(R"(with login_command, its one route is the token endpoint, such as "POST /oauth/token")");
  }

  void read_header(Relay& relay) const {
    const std::string& header = spec_.header;
    const size_t colon = header.find(':');
    relay.header = header.substr(0, colon);
    const bool is_token =
        !relay.header.empty() &&
        sys::lowercase(relay.header).find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_") == std::string::npos;
    if (!is_token || !sys::is_plain_text(header) || header.find("{secret}") == std::string::npos)
      refuse(R"(header must look like "Authorization: Bearer {secret}")");
    relay.header_value = sys::trim(std::string_view(header).substr(colon + 1));
  }

  [[nodiscard]] Trusted trusted_file(std::string_view key, const std::string& path) const {
    const auto spelled = place_of(path, origin_, site_);
    Trusted file = spelled ? site_.trust(*spelled, origin_) : Trusted{};
    if (!spelled || !S_ISREG(site_.files.inspect(file.path).mode) || site_.files.check_access(file.path, R_OK) != 0)
      refuse(sys::format("{} {} is not a readable file", key, path));
    return file;
  }

  plan::Secret read_secret(std::vector<Trusted>& trusted) const {
    if (spec_.secret_is_given) return {.is_given = true};
    if (callers_key_) return *callers_key_;
    if (login_ != nullptr) return {.login = login_->directory};
    if (!spec_.secret_file.empty()) {
      trusted.emplace_back(trusted_file("secret.file", spec_.secret_file)).is_secret = true;
      return {.file = trusted.back().path};
    }
    const Strings directories = site_.trusted_search_path();
    plan::Secret secret{.command = spec_.secret_command, .search_path = sys::join(directories, ":")};
    std::string& program = secret.command.front();
    const auto found = program.find('/') == std::string::npos ? find_on_path(site_.files, directories, program)
                                                              : place_of(program, origin_, site_);
    if (!found || !site_.files.is_executable(site_.files.resolve(*found))) {
      refuse(
          sys::format("the secret command {} is not an executable on PATH outside what sandboxes can write", program));
    }
    program = *found;
    // The program, and any script that it is given.
    for (const auto& word : secret.command) {
      if (word.starts_with('/') && site_.files.resolve(word).is_file()) trusted.push_back(site_.trust(word, origin_));
    }
    return secret;
  }

  const config::RelaySpec& spec_;
  const PlannedLogins::Login* login_;
  const Origin& origin_;
  const Policy& policy_;
  const Site& site_;
  std::optional<ChosenUrl> callers_url_;
  std::optional<plan::Secret> callers_key_;
};

void add_relay(const config::Asked<config::RelaySpec>& asked, Relay relay, Relays& result) {
  const auto& [spec, origin] = asked;
  const auto index = static_cast<uint16_t>(result.relays.size());
  const auto port = static_cast<uint16_t>(plan::first_relay_port + index);
  if (!relay.intercepts) {
    result.listeners.push_back({.role = plan::Listener::Role::relay,
                                .address = sys::Address::v4(plan::loopback_address),
                                .port = port,
                                .target = index});
  }
  if (!spec.url_env.empty()) {
    result.variables.push_back(
        {.name = spec.url_env, .value = sys::format("http://127.0.0.1:{}", port), .origin = origin});
  }
  if (!spec.key_env.empty() && relay.secret.exists())
    result.variables.push_back({.name = spec.key_env, .value = std::string(plan::secret_stand_in), .origin = origin});
  result.relays.push_back(std::move(relay));
}

void consider_relay(const config::Asked<config::RelaySpec>& asked, const RelayPlanner& planner,
                    const Checkout& checkout, const PlannedLogins& logins, const plan::NetworkPlan& network,
                    const Layout& layout, Relays& result, Notes& notes) {
  const config::RelaySpec& spec = asked.value;
  if (!spec.secret_variable.empty()) result.secret_variables.push_back(spec.secret_variable);
  const auto skip = [&](const std::string& reason) {
    notes.skipped.push_back({"relay " + spec.name, reason, asked.origin});
  };
  const bool is_spare =
      !network.isolated || std::ranges::count(result.variables, spec.url_env, &plan::Variable::name) > 0;
  const auto rival =
      std::ranges::find(logins.in_use, asked.origin, [](const auto& entry) { return entry.second.origin; });
  if (!spec.secret_login.empty() && !planner.has_secret()) {
    if (!spec.login_command.empty()) skip(sys::format("`hutch login {}` is not in use", spec.secret_login));
  } else if (spec.secret_login.empty() && spec.optional && rival != logins.in_use.end()) {
    // The relay would take the login's stand-in for its own, and the key would be billed.
    skip(sys::format("`hutch login {}` is in use", rival->first));
    if (planner.has_secret() && !rival->second.is_being_made) {
      notes.warnings.push_back(sys::format("your login is used, and {} is not; to use that: hutch logout {}",
                                           spec.secret_variable.empty() ? "relay " + spec.name : spec.secret_variable,
                                           rival->first));
    }
  } else if (!planner.has_secret() && (!planner.is_only_a_way() || is_spare)) {
    skip(spec.secret_variable + " is not set");
    if (planner.is_only_a_way() && !network.isolated) {
      result.variables.push_back({spec.url_env, planner.url(), true, asked.origin});
    }
  } else if (const auto login = planner.own_login(layout)) {
    skip(sys::format("the agent has a login of its own, in {}", *login));
  } else {
    if (!network.isolated) {
      planner.refuse("it needs network isolation, or every local user could spend the credential; drop --host-network");
    }
    if (result.relays.size() == max_relays) planner.refuse(sys::format("a run has at most {} relays", max_relays));
    Relay relay = planner.plan(network.rules, checkout, result.trusted, notes);
    const auto denies_it = [&](const rules::HostRule& rule) {
      return rule.host != "*" && rule.denies(relay.host, relay.port);
    };
    if (relay.intercepts && std::ranges::any_of(network.rules.deny, denies_it)) {
      skip("a rule denies " + relay.host);
      return;
    }
    add_relay(asked, std::move(relay), result);
  }
}

// The user has set the agent up for a provider of their own.
bool has_other_provider(const Policy& policy) {
  const auto names_one = [](const std::string& name, const Origin& origin) {
    return settings::secrecy_of(name) == settings::Secrecy::certain ||
           (origin.is_flag() && name.find("_USE_") != std::string::npos);
  };
  return !policy.network.host_ports.empty() || std::ranges::any_of(policy.process.passed, [&](const auto& one) {
    return names_one(one.value, one.origin);
  }) || std::ranges::any_of(policy.process.set, [&](const auto& one) {
    return names_one(one.value.first, one.origin);
  });
}

// A variable such as CLAUDE_CODE_USE_BEDROCK, if the user has turned one on.
std::string cloud_switch(const Policy& policy, const Site& site) {
  for (const auto& [name, origin] : policy.process.passed) {
    const auto value = name.find("_USE_") == std::string::npos ? std::nullopt : site.caller.environment.get(name);
    if (value && !origin.is_flag() && !policy.network.relays.empty() &&
        sys::is_one_of(sys::lowercase(*value), {"1", "true", "yes", "on"}))
      return name;
  }
  return "";
}

// An agent reaches its vendor only through a relay.
void note_missing_credential(const Policy& policy, const Site& site, const plan::NetworkPlan& network, Relays& result,
                             Notes& notes) {
  if (!network.isolated || has_other_provider(policy)) return;
  if (const std::string cloud = cloud_switch(policy, site); !cloud.empty()) {
    notes.warnings.push_back(sys::format(
        "{} chooses a provider that has no relay; --allow its host and pass its key with --env, or unset that", cloud));
    return;
  }
  if (!std::ranges::all_of(result.relays, &Relay::is_github)) return;
  std::string login;
  Strings variables;
  for (const auto& [spec, origin] : policy.network.relays) {
    const auto url = git::parse_url(spec.upstream + "/");
    if (url && !network.rules.check_host(url->host, 443)) return;
    if (!spec.login_command.empty()) login = spec.secret_login;
    if (spec.keeps_own_credentials && !spec.secret_variable.empty()) variables.push_back(spec.secret_variable);
  }
  if (login.empty() && variables.empty()) return;
  result.missing_login = login;
  notes.hints.push_back(sys::format("the agent had no way to its model; {}export {}",
                                    login.empty() ? "" : sys::format("run `hutch login {}`, or ", login),
                                    sys::join(variables, " or ")));
}

}  // namespace

Relays plan_relays(const Policy& policy, const Site& site, const Checkout& checkout, const PlannedLogins& logins,
                   const plan::NetworkPlan& network, const Layout& layout, Notes& notes) {
  Relays result;
  // Of relays that share a URL variable, the last by name gets it. One without a secret yields to all.
  std::vector<std::pair<const AskedRelay*, RelayPlanner>> without_secret;
  for (const auto& asked : policy.network.relays) {
    RelayPlanner planner(asked, policy, site, logins);
    if (planner.has_secret()) {
      consider_relay(asked, planner, checkout, logins, network, layout, result, notes);
    } else {
      without_secret.emplace_back(&asked, std::move(planner));
    }
  }
  for (const auto& [asked, planner] : without_secret)
    consider_relay(*asked, planner, checkout, logins, network, layout, result, notes);
  note_missing_credential(policy, site, network, result, notes);
  // These decide which servers the gateway gives a secret to.
  for (const char* variable : {"SSL_CERT_FILE", "SSL_CERT_DIR"}) {
    const auto path =
        result.relays.empty() && !policy.lending.git_asker() ? std::nullopt : site.caller.environment.path(variable);
    if (path && site.files.exists(*path)) result.trusted.push_back(site.trust(*path, Origin::hutch(variable)));
  }
  return result;
}

}  // namespace hutch::planner
