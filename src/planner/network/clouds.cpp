#include "planner/network/clouds.h"

#include <algorithm>

#include "git/remotes.h"
#include "planner/network/cloud_logins.h"
#include "planner/network/setup_checks.h"
#include "settings/values.h"
#include "sys/error.h"
#include "sys/glob.h"

namespace hutch::planner {
namespace {

using CloudKind = plan::Relay::Cloud::Kind;

constexpr std::string_view region_slot = "{region}";
constexpr std::string_view project_slot = "{project}";
constexpr std::string_view bearer_header = "Authorization: Bearer {secret}";
constexpr std::string_view aws_stand_ins_file = "/run/hutch/clouds/aws-credentials";
constexpr std::string_view google_stand_ins_file = "/run/hutch/clouds/google-credentials.json";

bool is_cloud_name(std::string_view name, std::string_view more = "") {
  const std::string allowed = sys::format("abcdefghijklmnopqrstuvwxyz0123456789-{}", more);
  return !name.empty() && name.size() < 64 && name.find_first_not_of(allowed) == std::string_view::npos;
}

std::string host_of_url(const std::string& url) {
  return sys::lowercase(git::parse_url(url + "/").value_or(git::Url{}).host);
}

// Google names its global endpoint, and those of a whole continent, in ways of their own.
std::string url_in_region(const std::string& pattern, const std::string& region) {
  constexpr std::string_view vertex = "{region}-aiplatform.googleapis.com";
  std::string url = pattern;
  if (region == "global") url = sys::replace_all(url, vertex, "aiplatform.googleapis.com");
  if (region == "us" || region == "eu") url = sys::replace_all(url, vertex, "aiplatform.{region}.rep.googleapis.com");
  return sys::replace_all(url, region_slot, region);
}

Strings region_names(const config::CloudSpec& cloud) {
  Strings names = cloud.region_from;
  if (cloud.sign == "aws") names.insert(names.end(), {"AWS_REGION", "AWS_DEFAULT_REGION"});
  return names;
}

// What the agent will find inside, whoever wrote it.
std::string value_inside(const Strings& names, const AgentSetup& setup, const std::string& otherwise) {
  for (const auto& name : names) {
    if (const auto values = setup.values_of(name); !values.empty()) return std::string(values[0].value);
  }
  return otherwise;
}

struct AwsScope {
  std::string service;
  std::string region;
};

// As in BUCKET.s3.REGION.amazonaws.com or DOMAIN.REGION.es.amazonaws.com. Empty for a host that is not AWS's.
AwsScope aws_scope_of(const std::string& host) {
  Strings labels = sys::split(host, '.');
  if (host.ends_with(".amazonaws.com.cn")) labels.pop_back();
  if (labels.size() < 3 ||
      (!sys::matches_glob("*.amazonaws.com", sys::join(labels, ".")) && !host.ends_with(".api.aws")))
    return {};
  labels.resize(labels.size() - 2);
  std::erase(labels, "dualstack");
  const auto is_region = [](const std::string& label) { return sys::matches_glob("[a-z][a-z]*-*-[0-9]", label); };
  AwsScope scope{.region = "us-east-1"};
  if (labels.size() > 1 && is_region(labels.back())) {
    scope.region = labels.back();
    labels.pop_back();
  } else if (labels.size() > 1 && labels.back() != "s3" && is_region(labels[labels.size() - 2])) {
    scope.region = labels[labels.size() - 2];
  }
  if (!labels.empty()) scope.service = sys::replace_all(labels.back(), "-fips", "");
  if (scope.service == "bedrock-runtime" || scope.service.starts_with("bedrock-agent-")) scope.service = "bedrock";
  return scope;
}

}  // namespace

// One such relay, as the user's set-up completes it.
class CloudPlanner::Way {
 public:
  Way(config::RelaySpec asked, const AgentSetup& agent) : spec(std::move(asked)), setup(agent) {
    if (!spec.secret_login.empty() || spec.is_github || !spec.parameter.empty() || (has_own_source() && !is_aws()))
      refuse("secret.login, github and parameter have no meaning with sign, nor has secret with Google; remove them");
    if (!is_aws() && !(cloud().service.empty() && cloud().profile.empty() && cloud().actions.empty()))
      refuse(R"(service, profile and actions need sign = "aws")");
    skips_auth_ = setup.holding(cloud().skip_auth).has_value();
    if (skips_auth_) add_gateway_keys();
    spec.follows_url_env |= is_agents();
    provider_ = choose_provider(spec, setup);
    signs = provider_.keys.empty() && !skips_auth_;
    if (is_aws()) {
      login = find_aws_login(cloud(), signs && !has_own_source(), setup, provider_);
    } else if (signs) {
      login = find_google_login(cloud(), setup, provider_);
    }
  }

  [[nodiscard]] const config::CloudSpec& cloud() const { return spec.cloud; }
  [[nodiscard]] bool is_aws() const { return cloud().sign == "aws"; }
  [[nodiscard]] bool is_agents() const { return !cloud().when.empty(); }
  [[nodiscard]] bool lacks_credentials() const { return signs && !login.secret && !has_own_source(); }
  [[nodiscard]] const std::optional<ChosenUrl>& own_url() const { return provider_.url; }

  [[noreturn]] void refuse(std::string_view problem) const {
    throw sys::Error(sys::format("cannot set up relay {} (from {}): {}", spec.name, setup.origin.text, problem));
  }

  void find_regions() {
    const auto has_slot = [](const std::string& text) { return text.find(region_slot) != std::string::npos; };
    const bool follows_user = has_slot(spec.upstream) || std::ranges::any_of(spec.routes, has_slot);
    const Strings names = region_names(cloud());
    const auto given = follows_user ? setup.first_believed(names) : std::nullopt;
    std::string region = given                                   ? std::string(given->value)
                         : follows_user && !login.region.empty() ? login.region
                                                                 : cloud().region;
    if (region.empty() && !follows_user) region = is_aws() ? aws_scope_of(host_of_url(spec.upstream)).region : "global";
    // Google takes an API key in no single region.
    if (!is_aws() && !signs && !skips_auth_ && region != "us" && region != "eu") region = "global";
    const auto variable = std::ranges::find_if(names, is_variable_name);
    if (region.empty() && follows_user && variable != names.end()) refuse("it has no region; export " + *variable);
    if (region.empty()) refuse(R"(it has no region; add one, as in region = "eu-west-1")");
    add_region(region, given ? given->name : "its region");
    for (const auto& pattern : cloud().more_regions_from) {
      for (const auto& name : setup.variable_names(pattern)) {
        if (const auto other = setup.first_believed({name})) add_region(std::string(other->value), other->name);
      }
    }
  }

  // Only the user's own project will do, since anyone can open theirs to the user and read what it is sent.
  void find_project() {
    if (cloud().project_from.empty()) return;
    const auto given = setup.first_believed(cloud().project_from);
    project = given ? std::string(given->value) : login.project;
    if (project.empty() && (signs || skips_auth_)) refuse("it has no project; export " + cloud().project_from[0]);
    if (!project.empty() && !is_cloud_name(project, ".:"))
      refuse(sys::format("{} is not the id of a project; mend it", given ? given->name : "that of your credentials"));
  }

  [[nodiscard]] Clouds::Relay relay_in(const std::string& region) const {
    Clouds::Relay relay{spec, provider_, setup.origin};
    config::RelaySpec& plain = relay.spec;
    if (region != regions[0]) plain.name += "-" + region;
    plain.upstream = url_in_region(spec.upstream, region);
    plain.routes = routes_in(region);
    plain.header = bearer_header;
    if (is_agents()) choose_entry(plain);
    if (signs) relay.provider.cloud = signing_in(plain.upstream, region);
    if (login.secret) relay.provider.keys = {{*login.secret, "your credentials", {.header = plain.header}}};
    // So that it counts as having a source, even if it finds no key there.
    if (!has_own_source()) plain.keys.emplace_back();
    plain.optional = true;
    return relay;
  }

  config::RelaySpec spec;
  const AgentSetup& setup;
  bool signs = false;  // Otherwise it has a plain key, or none.
  CloudLogin login;
  Strings regions;  // The first is the usual one.
  std::string project;

 private:
  [[nodiscard]] bool has_own_source() const {
    return spec.secret_is_given || !spec.secret_variable.empty() || !spec.secret_file.empty() ||
           !spec.secret_command.empty();
  }

  // A gateway in front of the cloud takes the keys that the agent would send to any other.
  void add_gateway_keys() {
    for (const auto& [other, origin] : setup.policy.network.relays) {
      for (config::KeySpec key : other.keys) {
        if (origin != setup.origin || !key.is_for_gateways) continue;
        if (key.header.empty()) key.header = other.header;
        if (key.key_env.empty()) key.key_env = other.key_env;
        spec.keys.push_back(std::move(key));
      }
    }
  }

  void add_region(const std::string& region, const std::string& source) {
    if (!is_cloud_name(region)) refuse(source + " is not the name of a region; mend it");
    if (!sys::contains(regions, region)) regions.push_back(region);
  }

  [[nodiscard]] Strings routes_in(const std::string& region) const {
    Strings routes;
    for (const auto& route : spec.routes) {
      if (project.empty() && !cloud().project_from.empty() && route.find(project_slot) != std::string::npos) continue;
      routes.push_back(sys::replace_all(sys::replace_all(route, region_slot, region), project_slot, project));
    }
    return routes;
  }

  // It intercepts wherever it can, since an agent has only one variable for all its regions.
  void choose_entry(config::RelaySpec& plain) const {
    const std::string url = provider_.url ? provider_.url->url : plain.upstream;
    const std::string host = host_of_url(url);
    const bool has_name = host != "localhost" && !host.starts_with('[') && !sys::Address::parse(host);
    plain.intercepts = (url.starts_with("https://") && has_name) || (provider_.url && provider_.url->is_fixed);
    plain.keeps_own_credentials = !plain.intercepts;
    plain.follows_url_env = !plain.intercepts;
    if (plain.intercepts) plain.url_env.clear();
  }

  [[nodiscard]] plan::Relay::Cloud signing_in(const std::string& url, const std::string& region) const {
    const std::string fix = has_own_source() ? "see that its secret holds valid credentials" : login.fix;
    if (!is_aws()) return {.kind = CloudKind::google, .fix = fix};
    const std::string service = cloud().service.empty() ? aws_scope_of(host_of_url(url)).service : cloud().service;
    if (!is_cloud_name(service)) refuse(R"(it needs the name under which AWS signs, as in service = "s3")");
    return {CloudKind::aws, service, region, cloud().actions, fix};
  }

  Provider provider_;
  bool skips_auth_ = false;
};

void CloudPlanner::add(const config::RelaySpec& asked, const AgentSetup& setup) {
  if (!sys::is_one_of(asked.cloud.sign, {"aws", "google"})) {
    throw sys::Error(sys::format(R"(cannot set up relay {} (from {}): it needs sign = "aws" or sign = "google")",
                                 asked.name, setup.origin.text));
  }
  const Strings& when = asked.cloud.when;
  if (!when.empty() && (!setup.policy.lending.new_login.empty() || !setup.holding(when))) return;
  const auto cause = setup.holding(asked.off_when);
  if (cause || (!when.empty() && is_left_to_user(asked, setup))) {
    notes_.skipped.push_back({"relay " + asked.name,
                              cause ? *cause + " chooses another way" : "you have handed over the credentials yourself",
                              setup.origin});
    return;
  }
  if (!when.empty()) setup.check_own_choice(when);

  Way way(asked, setup);
  if (way.lacks_credentials()) {
    const std::string problem = "it found no credentials; " + way.login.fix;
    if (!asked.optional) way.refuse(problem);
    notes_.skipped.push_back({"relay " + asked.name, problem, setup.origin});
    return;
  }
  way.find_regions();
  way.find_project();
  for (const auto& region : way.regions) add_relay(way.relay_in(region));
  if (way.is_aws()) add_aws_stand_ins(way);
  if (!way.is_aws() && way.signs) add_google_stand_ins(way);
  if (way.is_agents()) add_agents_variables(way);
}

// Decided once for each cloud, by its first relay.
bool CloudPlanner::is_left_to_user(const config::RelaySpec& asked, const AgentSetup& setup) {
  if (left_to_user_.contains(asked.cloud.sign)) return true;
  const Site& site = setup.site;
  const auto is_inside = [&](const std::string& name) { return is_handed_over(name, setup.policy, site); };
  const bool has_cloud_keys =
      asked.cloud.sign == "google"
          ? is_inside("GOOGLE_APPLICATION_CREDENTIALS")
          : is_inside("AWS_SECRET_ACCESS_KEY") || (is_inside("AWS_PROFILE") && layout_.shows_host(site.home / ".aws"));
  const bool needs_none = !network_.isolated && setup.holding(asked.cloud.skip_auth);
  if (!has_cloud_keys && !needs_none && std::ranges::none_of(asked.keys, is_inside, &config::KeySpec::variable))
    return false;

  const auto is_open = [&](const std::string& region) {
    const std::string url = value_inside({asked.url_env}, setup, url_in_region(asked.upstream, region));
    return !network_.isolated || (is_cloud_name(region) && flag_to_reach(url, setup.policy, network_).empty());
  };
  const bool has_host = is_open(value_inside(region_names(asked.cloud), setup, asked.cloud.region)) ||
                        (asked.cloud.sign == "google" && is_open("global"));
  if (!has_host) return false;
  left_to_user_.insert(asked.cloud.sign);
  result_.has_own_way = true;
  return true;
}

// At the user's own URL, one relay has the routes of all regions and services.
void CloudPlanner::add_relay(Clouds::Relay relay) {
  const auto same = std::ranges::find_if(result_.relays, [&](const Clouds::Relay& other) {
    return relay.provider.url && other.provider.url && other.provider.url->source == relay.provider.url->source &&
           other.origin == relay.origin;
  });
  if (same == result_.relays.end()) {
    result_.relays.push_back(std::move(relay));
    return;
  }
  for (const auto& route : relay.spec.routes) {
    if (!sys::contains(same->spec.routes, route)) same->spec.routes.push_back(route);
  }
}

// An agent's relay has the last word, since the agent must dial what that one serves.
void CloudPlanner::set(const std::string& name, std::string_view value, const Way& way) {
  const bool is_set = std::ranges::count(result_.variables, name, &plan::Variable::name) > 0;
  if (!is_set || way.is_agents()) result_.variables.push_back({name, std::string(value), false, way.setup.origin});
}

void CloudPlanner::add_aws_stand_ins(const Way& way) {
  for (const char* name : {"AWS_REGION", "AWS_DEFAULT_REGION"}) {
    if (way.is_agents() || !is_handed_over(name, way.setup.policy, way.setup.site)) set(name, way.regions[0], way);
  }
  set("AWS_EC2_METADATA_DISABLED", "true", way);
  if (!way.signs) return;
  for (const char* name : {"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"}) set(name, plan::secret_stand_in, way);
  set("AWS_SHARED_CREDENTIALS_FILE", aws_stand_ins_file, way);
  result_.withheld.insert(result_.withheld.end(), {"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"});
  aws_profiles_.insert({"default", way.login.profile});
  aws_origin_ = way.setup.origin;
}

// Google's libraries exchange this file's stand-in at the token endpoint, where they get another.
void CloudPlanner::add_google_stand_ins(const Way& way) {
  set("GOOGLE_APPLICATION_CREDENTIALS", google_stand_ins_file, way);
  set("METADATA_SERVER_DETECTION", "none", way);
  if (!way.project.empty()) set("GOOGLE_CLOUD_PROJECT", way.project, way);
  if (std::exchange(has_google_, true)) return;
  const std::string text = sys::format(
      R"({{"type": "authorized_user", "client_id": "{0}", "client_secret": "{0}", "refresh_token": "{0}"}})",
      plan::secret_stand_in);
  result_.steps.push_back(generated_step(Path(google_stand_ins_file), text + '\n', way.setup.origin));
  Clouds::Relay& tokens = result_.relays.emplace_back();
  tokens.spec = {.name = "google-stand-ins",
                 .upstream = "https://oauth2.googleapis.com",
                 .routes = {"POST /token"},
                 .header = std::string(bearer_header),
                 .intercepts = true,
                 .optional = true,
                 .keys = {config::KeySpec{}}};
  tokens.provider.cloud.kind = CloudKind::google_tokens;
  tokens.origin = way.setup.origin;
}

void CloudPlanner::add_agents_variables(const Way& way) {
  const AgentSetup& setup = way.setup;
  // An import can't tell a region or a model's ARN from a secret, and leaves it out. The profile can.
  for (const auto& name : setup.variable_names("*")) {
    const auto values = setup.passes(name) ? setup.setting("env/" + name) : std::vector<Given>{};
    const auto own =
        std::ranges::find(values, SettingsFile::Owner::user, [](const Given& one) { return one.file->owner; });
    if (own == values.end() || own->value.find("://") != std::string_view::npos ||
        settings::harmless_variable(name, own->value) == own->value)
      continue;
    set(name, own->value, way);
    note_edits({*own}, result_.relays.back().provider.edits);
  }
  if (!way.project.empty()) set(way.cloud().project_from[0], way.project, way);
  if (!way.is_aws() && way.signs && !way.cloud().region_from.empty())
    set(way.cloud().region_from[0], way.regions[0], way);
  if (way.own_url() && way.relay_in(way.regions[0]).spec.intercepts) set(way.spec.url_env, way.own_url()->url, way);
}

Clouds CloudPlanner::finish() && {
  std::string text;
  for (const auto& name : aws_profiles_)
    text += sys::format("[{0}]\naws_access_key_id = {1}\naws_secret_access_key = {1}\n", name, plan::secret_stand_in);
  if (aws_origin_) result_.steps.push_back(generated_step(Path(aws_stand_ins_file), text, *aws_origin_));
  return std::move(result_);
}

}  // namespace hutch::planner
