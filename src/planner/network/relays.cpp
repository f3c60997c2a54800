#include "planner/network/relays.h"

#include <algorithm>

#include "plan/json.h"
#include "plan/names.h"
#include "planner/credentials/remotes.h"
#include "planner/credentials/ssh_aliases.h"
#include "planner/files/imports.h"
#include "planner/network/clouds.h"
#include "planner/network/codex_providers.h"
#include "planner/network/setup_checks.h"
#include "settings/guarded_io.h"
#include "settings/shapes.h"
#include "settings/stand_ins.h"
#include "sys/error.h"

namespace hutch::planner {
namespace {

using plan::Relay;

constexpr size_t max_relays = 32;

// The variable that gives a relay its secret, if one does.
const std::string& variable_of(const config::RelaySpec& spec) {
  return spec.keys.empty() ? spec.secret_variable : spec.key_env;
}

class RelayPlanner {
 public:
  RelayPlanner(const config::RelaySpec& spec, Provider provider, const AgentSetup& setup, const PlannedLogins& logins)
      : spec_(spec),
        login_(logins.in_use.contains(spec_.secret_login) ? &logins.in_use.at(spec_.secret_login) : nullptr),
        origin_(setup.origin),
        policy_(setup.policy),
        site_(setup.site),
        provider_(std::move(provider)) {
    plan::check_name(spec_.name, "relay name");
    for (const auto* name : {&spec_.url_env, &spec_.key_env}) {
      if (name->find('=') != std::string::npos || !sys::is_plain_text(*name))
        refuse("url_env and key_env must be variables' names");
    }
    const int sources = (spec_.secret_variable.empty() ? 0 : 1) + (spec_.secret_file.empty() ? 0 : 1) +
                        (spec_.secret_command.empty() ? 0 : 1) + (spec_.secret_login.empty() ? 0 : 1) +
                        (spec_.secret_is_given ? 1 : 0) + (spec_.keys.empty() ? 0 : 1);
    if (sources != 1)
      refuse("secret needs exactly one of env, file, command, login and api, or else the relay needs keys");
    if (!has_secret() && !spec_.optional && spec_.secret_login.empty())
      refuse(variable_of(spec_) + " is not set; export it");
    if ((!spec_.url_setting.empty() && !spec_.follows_url_env) ||
        (!spec_.key_setting.empty() && spec_.secret_variable.empty()))
      refuse("url_setting needs follow_url_env, and key_setting needs secret.env");
    if (spec_.intercepts && !spec_.follows_url_env && (!spec_.url_env.empty() || spec_.keeps_own_credentials))
      refuse("url_env and own_credentials have no meaning with intercept; remove them, or add follow_url_env");
    if (!spec_.intercepts && (spec_.is_github || !spec_.secret_login.empty()))
      refuse("github and secret.login need intercept = true");
  }

  [[nodiscard]] const config::RelaySpec& spec() const { return spec_; }
  [[nodiscard]] const Origin& origin() const { return origin_; }
  [[nodiscard]] const Provider& provider() const { return provider_; }
  // Null unless the user's set-up has chosen its secret.
  [[nodiscard]] const ChosenKey* key() const { return provider_.keys.empty() ? nullptr : provider_.keys.data(); }

  [[nodiscard]] bool has_secret() const {
    if (!spec_.secret_login.empty()) return login_ != nullptr;
    return (spec_.secret_variable.empty() && spec_.keys.empty()) || key() != nullptr;
  }
  // Without a secret it is still the way to the caller's own gateway, for an agent that is logged in.
  [[nodiscard]] bool is_only_a_way() const { return !has_secret() && provider_.url && spec_.keeps_own_credentials; }

  [[nodiscard]] const std::string& url() const { return provider_.url ? provider_.url->url : spec_.upstream; }

  // The file that shows a login of the agent's own, on the host or in its state.
  [[nodiscard]] std::optional<std::string> own_login(const Layout& layout) const {
    if (!spec_.keys.empty() && (key() == nullptr || !key()->way.yields)) return std::nullopt;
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
                .intercepts = intercepts(),
                .is_github = spec_.is_github,
                .is_requested = spec_.is_requested,
                .leads_to_model = spec_.keeps_own_credentials || !spec_.cloud.when.empty(),
                .parameter = spec_.parameter,
                .cloud = provider_.cloud};
    read_upstream(relay);
    if (relay.is_github) find_repositories(relay, checkout, notes);
    if (login_ != nullptr && !spec_.login_command.empty())
      relay.tokens = login_->is_being_made ? Relay::Tokens::issues : Relay::Tokens::renews;
    read_routes(relay);
    const std::string& header = key() != nullptr ? key()->way.header : spec_.header;
    if (!header.empty() || relay.parameter.empty()) std::tie(relay.header, relay.header_value) = read_header(header);
    if (!relay.parameter.empty() && !is_header_name(relay.parameter))
      refuse(R"(parameter must be a name such as "key")");
    read_extras(relay);
    trusted.insert(trusted.end(), provider_.trusted.begin(), provider_.trusted.end());
    if (has_secret()) relay.secret = read_secret(trusted);
    if (relay.cloud.kind == Relay::Cloud::Kind::aws && key() == nullptr)
      relay.secret.form = plan::Secret::Form::aws_json;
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
  // An agent's URL stays as it is where it must: only at its vendor's own does it fetch an organisation's settings.
  [[nodiscard]] bool intercepts() const {
    if (!spec_.intercepts || !spec_.follows_url_env) return spec_.intercepts;
    return has_secret() && (!provider_.url || provider_.url->is_fixed);
  }

  void read_upstream(Relay& relay) const {
    const std::string url = this->url();
    const std::string source = provider_.url ? "your " + provider_.url->source : "upstream";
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
    if (relay.intercepts && (!relay.tls || address || *host == "localhost")) {
      refuse(provider_.url ? source + " can be relayed only if it is https with a host's name; remove it there"
                           : "intercept needs an https upstream with a host's name; use url_env instead");
    }
    if (!relay.tls && *host != "localhost" && scope != rules::AddressScope::loopback)
      refuse(sys::format("plain http would expose the secret; use https for {}, or a loopback address", source));
  }

  void find_repositories(Relay& relay, const Checkout& checkout, Notes& notes) const {
    const ProjectRemotes remotes = find_remotes(site_, checkout);
    note_unconfirmed(remotes, false, notes);
    for (const auto& remote : remotes.confirmed) {
      const git::Url url = git::parse_url(remote.url).value_or(git::Url{});
      Strings parts = sys::split(sys::lowercase(url.path), '/');
      // Submodules have no way to push, and are other people's as a rule.
      const bool is_own = remote.is_for_push || std::ranges::any_of(remotes.confirmed, [&](const auto& other) {
                            return other.name == remote.name && other.is_for_push;
                          });
      if (parts.size() != 2 || !is_own || !forge_of(site_, url, relay.host)) continue;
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

  static bool is_header_name(const std::string& name) {
    return !name.empty() &&
           sys::lowercase(name).find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_.") == std::string::npos;
  }

  // Its name and value.
  [[nodiscard]] std::pair<std::string, std::string> read_header(const std::string& header) const {
    const size_t colon = header.find(':');
    if (!is_header_name(header.substr(0, colon)) || !sys::is_plain_text(header) ||
        header.find("{secret}") == std::string::npos)
      refuse(R"(header must look like "Authorization: Bearer {secret}")");
    return {header.substr(0, colon), std::string(sys::trim(std::string_view(header).substr(colon + 1)))};
  }

  void read_extras(Relay& relay) const {
    for (const auto& other : provider_.keys) {
      if (&other == key()) continue;
      const auto [name, value] = read_header(other.way.header);
      relay.extras.push_back(
          {name, value, other.secret == key()->secret ? plan::Secret{} : other.secret, Relay::Extra::Kind::key});
    }
    for (const auto& extra : provider_.headers) {
      if (!is_header_name(extra.header))
        refuse(plan::describe_source(extra.secret) + " has a header that is not `Name: value`; mend it");
      std::erase_if(relay.extras,
                    [&](const auto& other) { return sys::lowercase(other.header) == sys::lowercase(extra.header); });
      relay.extras.push_back(extra);
    }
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
    if (key() != nullptr) return key()->secret;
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
  Provider provider_;
};

// The user has set the agent up for a provider of their own.
bool has_other_provider(const Policy& policy, const Site& site) {
  const auto is_key = [](const std::string& name) { return settings::secrecy_of(name) == settings::Secrecy::certain; };
  return !policy.network.host_ports.empty() || std::ranges::any_of(policy.process.passed, [&](const auto& one) {
    return is_key(one.value) && !site.caller.environment.matching(one.value).empty();
  }) || std::ranges::any_of(policy.process.set, [&](const auto& one) { return is_key(one.value.first); });
}

// Decides which of the relays a run gets.
class RelaySet {
 public:
  RelaySet(const Policy& policy, const Site& site, const Checkout& checkout, const PlannedLogins& logins,
           const plan::NetworkPlan& network, const Layout& layout, Notes& notes)
      : policy_(policy),
        site_(site),
        checkout_(checkout),
        logins_(logins),
        network_(network),
        layout_(layout),
        notes_(notes) {}

  void add_all() {
    // Of relays that share a URL variable, the last by name gets it. One without a secret yields to all.
    std::vector<RelayPlanner> without_secret;
    CloudPlanner clouds(network_, layout_, notes_);
    for (const auto& [spec, origin] : policy_.network.relays) {
      const AgentSetup& setup = setup_of(origin);
      if (spec.cloud != config::CloudSpec{}) {
        clouds.add(spec, setup);
        continue;
      }
      RelayPlanner planner(spec, choose_provider(spec, setup), setup, logins_);
      if (spec.has_codex_providers && !add_codex_providers(planner, setup)) continue;
      withhold_variables(spec);
      if (planner.has_secret()) {
        consider(planner);
      } else {
        without_secret.push_back(std::move(planner));
      }
    }
    for (const auto& planner : without_secret) consider(planner);
    add_clouds(std::move(clouds).finish());
    for (const auto& asked : policy_.network.setups) finish(setup_of(asked.origin));
    note_missing_credential();
  }

  Relays result;

 private:
  const AgentSetup& setup_of(const Origin& origin) {
    return setups_.try_emplace(origin, origin, policy_, site_).first->second;
  }

  void withhold_variables(const config::RelaySpec& spec) {
    Strings names{spec.secret_variable, spec.headers_env};
    for (const auto& key : spec.keys) names.push_back(key.variable);
    std::ranges::copy_if(names, std::back_inserter(result.secret_variables), std::not_fn(&std::string::empty));
  }

  void skip(const RelayPlanner& planner, const std::string& reason) {
    notes_.skipped.push_back({"relay " + planner.spec().name, reason, planner.origin()});
  }

  void consider(const RelayPlanner& planner) {
    const config::RelaySpec& spec = planner.spec();
    const ChosenKey* key = planner.key();
    // The user has not asked for such a key to be used, as with one that they export.
    const bool is_stored = key != nullptr && !key->way.file.empty();
    const bool is_spare =
        !network_.isolated || std::ranges::count(result.variables, spec.url_env, &plan::Variable::name) > 0;
    const auto rival =
        std::ranges::find(logins_.in_use, planner.origin(), [](const auto& entry) { return entry.second.origin; });
    const auto cause = spec.secret_login.empty() ? setup_of(planner.origin()).holding(spec.off_when) : std::nullopt;
    if (!spec.secret_login.empty() && !planner.has_secret()) {
      if (!spec.login_command.empty()) skip(planner, sys::format("`hutch login {}` is not in use", spec.secret_login));
    } else if (cause) {
      skip(planner, *cause + " chooses another way");
      turned_off_.push_back(spec.name);
    } else if (spec.secret_login.empty() && spec.optional && rival != logins_.in_use.end()) {
      // The relay would take the login's stand-in for its own, and the key would be billed.
      skip(planner, sys::format("`hutch login {}` is in use", rival->first));
      if (planner.has_secret() && !rival->second.is_being_made && !is_stored) {
        notes_.warnings.push_back(sys::format("your login is used, and {} is not; to use that: hutch logout {}",
                                              key != nullptr ? key->source : "relay " + spec.name, rival->first));
      }
    } else if (!planner.has_secret() && (!planner.is_only_a_way() || is_spare)) {
      skip(planner, variable_of(spec) + " is not set");
      if (planner.is_only_a_way() && !network_.isolated)
        result.variables.push_back({spec.url_env, planner.url(), true, planner.origin()});
    } else if (const auto login = planner.own_login(layout_)) {
      skip(planner, sys::format("the agent has a login of its own, in {}", *login));
    } else if (is_stored && !network_.isolated) {
      skip(planner, "it needs network isolation");
    } else {
      add(planner);
    }
  }

  void add(const RelayPlanner& planner) {
    if (!network_.isolated)
      planner.refuse("it needs network isolation, or every local user could spend the credential; drop --host-network");
    if (result.relays.size() == max_relays) planner.refuse(sys::format("a run has at most {} relays", max_relays));
    Relay relay = planner.plan(network_.rules, checkout_, result.trusted, notes_);
    const auto denies_it = [&](const rules::HostRule& rule) {
      return rule.host != "*" && rule.denies(relay.host, relay.port);
    };
    if (relay.intercepts && std::ranges::any_of(network_.rules.deny, denies_it)) {
      skip(planner, "a rule denies " + relay.host);
      return;
    }
    if (!relay.intercepts) open_port(planner);
    tell_command(planner, relay);
    result.relays.push_back(std::move(relay));
  }

  void set_variable(const std::string& name, std::string_view value, const RelayPlanner& planner) {
    if (!name.empty())
      result.variables.push_back({.name = name, .value = std::string(value), .origin = planner.origin()});
  }

  void open_port(const RelayPlanner& planner) {
    const auto index = static_cast<uint16_t>(result.relays.size());
    const auto port = static_cast<uint16_t>(plan::first_relay_port + index);
    result.listeners.push_back({.role = plan::Listener::Role::relay,
                                .address = sys::Address::v4(plan::loopback_address),
                                .port = port,
                                .target = index});
    const std::string url = sys::format("http://127.0.0.1:{}", port);
    set_variable(planner.spec().url_env, url, planner);
    for (const auto& edit : planner.provider().url_edits) result.edits.push_back({edit.file, edit.keys, url});
  }

  void tell_command(const RelayPlanner& planner, const Relay& relay) {
    const Provider& provider = planner.provider();
    for (const auto& key : provider.keys) set_variable(key.way.key_env, plan::secret_stand_in, planner);
    if (provider.keys.empty() && relay.secret.exists())
      set_variable(planner.spec().key_env, plan::secret_stand_in, planner);
    if (relay.intercepts && provider.url) set_variable(planner.spec().url_env, planner.url(), planner);
    // By which a profile knows to tell its agent that it needs no login.
    if (relay.leads_to_model) set_variable("HUTCH_RELAY", relay.name, planner);
    result.edits.insert(result.edits.end(), provider.edits.begin(), provider.edits.end());
    if (planner.spec().has_codex_providers && planner.has_secret())
      std::ranges::move(keep_codex_choices(setup_of(planner.origin())), std::back_inserter(result.edits));
  }

  void add_clouds(Clouds clouds) {
    has_own_way_ |= clouds.has_own_way;
    for (const auto& [spec, provider, origin] : clouds.relays) {
      withhold_variables(spec);
      add(RelayPlanner(spec, provider, setup_of(origin), logins_));
    }
    std::ranges::move(clouds.variables, std::back_inserter(result.variables));
    std::ranges::move(clouds.withheld, std::back_inserter(result.secret_variables));
    std::ranges::move(clouds.steps, std::back_inserter(result.steps));
  }

  // False if one of them has the key that `usual` would send to the vendor.
  bool add_codex_providers(const RelayPlanner& usual, const AgentSetup& setup) {
    std::optional<std::string> taker;
    for (const auto& own : find_codex_providers(usual.spec(), usual.provider(), setup)) {
      has_own_way_ |= own.is_default;
      add_codex_provider(own, setup);
      if (own.is_default && usual.key() != nullptr && usual.key()->source == own.variable) taker = own.id;
    }
    if (taker) skip(usual, sys::format("its key is that of the provider {}", *taker));
    return !taker;
  }

  void add_codex_provider(const CodexProvider& own, const AgentSetup& setup) {
    const std::string opener = flag_to_reach(own.provider.url.value_or(ChosenUrl{}).url, policy_, network_);
    const bool has_key = !own.variable.empty() && is_handed_over(own.variable, policy_, site_);
    const bool needs_key = !own.variable.empty() || !own.provider.keys.empty();
    // The user has opened the way themselves.
    if (opener.empty() && (has_key || (!needs_key && own.provider.headers.empty()))) return;
    try {
      if (!own.obstacle.empty()) throw sys::Error(own.obstacle);
      add(RelayPlanner(own.relay, own.provider, setup, logins_));
      if (!own.variable.empty()) result.secret_variables.push_back(own.variable);
    } catch (const sys::Error& error) {
      notes_.skipped.push_back({"relay " + own.relay.name, error.what(), setup.origin});
      if (!own.is_default || !policy_.lending.new_login.empty()) return;
      Strings flags;
      if (!opener.empty()) flags.push_back(opener);
      if (!own.variable.empty()) flags.push_back("--env " + sys::shell_word(own.variable));
      if (!own.variable.empty() && !site_.caller.environment.get(own.variable)) flags.clear();
      notes_.add_danger(sys::format("Codex's provider {} has no relay: {}{}{}", own.id, error.what(),
                                    flags.empty() ? "" : "; to do without one, add ", sys::join(flags, " ")));
    }
  }

  void finish(const AgentSetup& setup) {
    std::ranges::move(setup.dotenv_variables(), std::back_inserter(result.variables));
    if (policy_.lending.new_login.empty())
      has_own_way_ |= check_setup(setup, network_, result.relays, result.variables);
    for (const auto& path : setup.spec->dropped) {
      for (const auto& given : setup.setting(path))
        result.edits.push_back({given.file->spelled, given.keys, std::nullopt});
    }
    for (const auto* file : setup.files()) {
      const Path& path = file->source.path;
      if (file->owner != SettingsFile::Owner::system || !layout_.shows_host(path) || layout_.can_write_host(path))
        continue;
      const std::string original = site_.files.read(path, settings::max_settings_bytes).value_or("");
      std::string text = original;
      apply_edits(text, file->spelled, result.edits);
      if (text == original) continue;
      // A mask, since the file may be granted by name.
      MountStep& step = result.steps.emplace_back(generated_step(path, std::move(text), setup.origin));
      step.kind = MountStep::Kind::data;
      step.purpose = Purpose::mask;
      step.read_only = true;
    }
  }

  // An agent reaches its vendor only through a relay.
  void note_missing_credential() {
    if (!network_.isolated || has_own_way_ || has_other_provider(policy_, site_)) return;
    if (!std::ranges::all_of(result.relays, &Relay::is_github)) return;
    std::string login;
    Strings variables;
    for (const auto& [spec, origin] : policy_.network.relays) {
      if (!spec.cloud.when.empty()) continue;
      const auto url = git::parse_url(spec.upstream + "/");
      if (url && !network_.rules.check_host(url->host, 443)) return;
      if (!spec.login_command.empty() && !setup_of(origin).holding(spec.off_when)) login = spec.secret_login;
      if (spec.keeps_own_credentials && !variable_of(spec).empty() && !sys::contains(turned_off_, spec.name))
        variables.push_back(variable_of(spec));
    }
    Strings fixes;
    if (!login.empty()) fixes.push_back(sys::format("run `hutch login {}`", login));
    if (!variables.empty()) fixes.push_back("export " + sys::join(variables, " or "));
    if (fixes.empty()) return;
    result.missing_login = login;
    notes_.hints.push_back("the agent had no way to its model; " + sys::join(fixes, ", or "));
  }

  const Policy& policy_;
  const Site& site_;
  const Checkout& checkout_;
  const PlannedLogins& logins_;
  const plan::NetworkPlan& network_;
  const Layout& layout_;
  Notes& notes_;
  std::map<Origin, AgentSetup> setups_;
  Strings turned_off_;
  bool has_own_way_ = false;  // To a model, which the user's set-up has chosen in place of the vendor's.
};

}  // namespace

Relays plan_relays(const Policy& policy, const Site& site, const Checkout& checkout, const PlannedLogins& logins,
                   const plan::NetworkPlan& network, const Layout& layout, Notes& notes) {
  RelaySet set(policy, site, checkout, logins, network, layout, notes);
  set.add_all();
  Relays& result = set.result;
  // These decide which servers the gateway gives a secret to.
  for (const char* variable : {"SSL_CERT_FILE", "SSL_CERT_DIR"}) {
    const auto path =
        result.relays.empty() && !policy.lending.git_asker() ? std::nullopt : site.caller.environment.path(variable);
    if (path && site.files.exists(*path)) result.trusted.push_back(site.trust(*path, Origin::hutch(variable)));
  }
  return std::move(result);
}

}  // namespace hutch::planner
