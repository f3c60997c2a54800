#include "runner/policy/bounds.h"

#include <algorithm>

#include "config/quantities.h"
#include "runner/api/api_error.h"
#include "sys/file_tree.h"
#include "sys/files.h"
#include "sys/process.h"

namespace hutch::runner {
namespace {

using config::Key;
using config::Setting;

[[noreturn]] void refuse_beyond(const std::string& key, const std::string& why) {
  throw ApiError(403, "beyond_ceiling", sys::format("{}: {}", key, why.substr(0, 400)));
}

bool only_narrows(const Setting& setting) {
  switch (setting.key) {
    case Key::hide:
    case Key::mask:
    case Key::protect:
    case Key::deny:
    case Key::forbid:
      return true;
    case Key::protect_git:
      return setting.value == "true";
    default:
      return false;
  }
}

// Neither of these reaches anything outside.
bool is_harmless(const Setting& setting) {
  switch (setting.key) {
    case Key::env_set:
    case Key::quiet_host:
    case Key::undo:
    case Key::ask:
    case Key::ask_timeout:
      return true;
    default:
      return setting.key != Key::protect_git && config::option_for(setting.key).type == config::Option::Type::boolean &&
             setting.value == "false";
  }
}

// For the keys of which less is narrower.
std::optional<double> amount_of(const Setting& setting) {
  constexpr auto modes = std::to_array<std::string_view>({"none", "ro", "draft", "rw"});
  switch (setting.key) {
    case Key::timeout:
    case Key::undo_keep:
      return static_cast<double>(config::parse_duration(setting).count());
    case Key::memory:
    case Key::undo_size:
      return static_cast<double>(config::parse_size(setting));
    case Key::pids:
    case Key::tmp_size:
      return static_cast<double>(config::parse_liftable(setting));
    case Key::cpus:
      return config::parse_fraction(setting);
    case Key::project_mode:
      return static_cast<double>(std::ranges::find(modes, setting.value) - modes.begin());
    default:
      return std::nullopt;
  }
}

// A pattern stands only for references, never for the host's files.
bool image_matches(std::string_view pattern, const std::string& image) {
  if (!pattern.ends_with('*')) return pattern == image;
  return is_image_reference(image) && image.starts_with(pattern.substr(0, pattern.size() - 1));
}

// Those of the host that can run in any image. Debian's first Compose is a script, and can't.
std::vector<Setting> container_clients(const config::Caller& caller) {
  const std::string search_path = sys::join(caller.environment.search_path(), ":");
  Strings programs{"docker", "docker-compose"};
  for (const char* folder : {"/usr/local/lib", "/usr/local/libexec", "/usr/lib", "/usr/libexec"})
    programs.push_back(sys::format("{}/docker/cli-plugins/docker-compose", folder));
  std::vector<Setting> clients;
  for (const auto& program : programs) {
    const std::string path = program.starts_with('/') ? program : sys::find_program(program, search_path).value_or("");
    const sys::Fd file = sys::try_open(AT_FDCWD, path, O_RDONLY | O_NONBLOCK);
    std::array<char, 4> magic{};
    if (file && ::read(file.get(), magic.data(), magic.size()) > 0 && magic == std::array{'\x7f', 'E', 'L', 'F'})
      clients.push_back({.key = Key::program, .value = program, .origin = config::Origin::hutch("containers")});
  }
  return clients;
}

bool is_within_value(const Setting& wanted, const Setting& bound) {
  if (wanted.key == Key::image) return image_matches(bound.value, wanted.value);
  if (wanted.key == Key::publish)
    return wanted.value.substr(0, wanted.value.find(':')) == bound.value.substr(0, bound.value.find(':'));
  if (wanted.key != Key::allow_address) return wanted.value == bound.value && wanted.entry == bound.entry;
  const auto part = rules::AddressRange::parse(sys::trim(wanted.value));
  const auto whole = rules::AddressRange::parse(sys::trim(bound.value));
  return part && whole && whole->bits <= part->bits && whole->contains(part->network);
}

// A cut-off lends the registries too, and an earlier one is narrower.
bool covers_packages(const Setting& wanted, const std::vector<Setting>& lent, const std::vector<Setting>& cutoffs) {
  if (cutoffs.empty()) return std::ranges::count(lent, "true", &Setting::value) > 0;
  const int64_t now = std::chrono::system_clock::to_time_t(std::chrono::system_clock::now());
  return wanted.key == Key::packages || std::ranges::all_of(cutoffs, [&](const Setting& bound) {
           return config::parse_cutoff(wanted).as_of(now) <= config::parse_cutoff(bound).as_of(now);
         });
}

// The first of its keys that names something of the host's, or lets the relay do more than pass requests on.
const char* operators_key_in(const config::RelaySpec& relay) {
  if (!(relay.secret_variable + relay.secret_file + relay.secret_login).empty() || !relay.secret_command.empty())
    return "secret";
  if (!relay.login_command.empty() || !relay.login_file.empty()) return "login_command";
  if (!relay.ca_file.empty()) return "ca_file";
  if (!relay.unless.empty()) return "unless";
  if (!relay.url_setting.empty()) return "url_setting";
  if (!relay.key_setting.empty()) return "key_setting";
  if (relay.follows_url_env) return "follow_url_env";
  if (relay.is_github) return "github";
  return relay.keeps_own_credentials ? "own_credentials" : nullptr;
}

}  // namespace

bool is_image_reference(const std::string& image) {
  return !image.empty() && std::isalnum(static_cast<unsigned char>(image[0])) != 0 &&
         image.find("-archive:") == std::string::npos && image.find("..") == std::string::npos &&
         !sys::lowercase(image).ends_with(".json");
}

config::MergedSettings load_ceiling(const std::string& reference, const config::Caller& caller) {
  if (reference.empty()) return {};
  const std::vector flags{Setting::flag(Key::profile, reference)};
  config::make_policy(flags, caller);  // For a bad value, the operator should hear now.
  config::MergedSettings ceiling = config::merge_settings(flags, caller);
  const config::MergedSettings base = config::merge_settings({}, caller);
  std::erase_if(ceiling.settings, [&](const Setting& one) { return std::ranges::count(base.settings, one) > 0; });
  return ceiling;
}

Bounds::Bounds(const config::MergedSettings& ceiling, config::MergedSettings profiles, sys::Path project,
               const config::Caller& caller)
    : ceiling_(ceiling), profiles_(std::move(profiles)), project_(std::move(project)), caller_(caller) {}

std::vector<Setting> Bounds::all(Key key) const {
  std::vector<Setting> found;
  for (const auto* source : {&ceiling_, &profiles_}) {
    std::ranges::copy_if(source->settings, std::back_inserter(found),
                         [&](const Setting& one) { return one.key == key; });
  }
  return found;
}

bool Bounds::allows(const rules::HostRule& rule) const {
  rules::HostRules bounds;
  for (const auto& [key, list] : {std::pair{Key::allow, &bounds.allow}, {Key::deny, &bounds.deny}}) {
    for (const auto& setting : all(key)) {
      if (const auto bound = rules::HostRule::parse(sys::trim(setting.value))) list->push_back(*bound);
    }
  }
  return std::ranges::all_of(rule.allowed_ports(), [&](uint16_t port) { return !bounds.check_host(rule.host, port); });
}

std::optional<sys::Path> Bounds::locate(const Setting& setting) const {
  using enum config::PathSpec::Anchor;
  const auto spec = config::PathSpec::parse(setting, setting.value);
  const auto start = spec.anchor == variable ? caller_.environment.path(spec.variable)
                     : spec.anchor == root   ? sys::Path("/")
                     : spec.anchor == home   ? caller_.home
                                             : project_;
  return start ? std::optional(*start / ("./" + spec.rest)) : std::nullopt;
}

// Both as it is spelled and where it leads. The planner gets the spelling, and distrusts a link that a sandbox made.
bool Bounds::covers_path(Setting& setting) const {
  std::vector<Setting> bounds = all(Key::rw);
  if (setting.key == Key::ro) std::ranges::copy(all(Key::ro), std::back_inserter(bounds));
  const sys::Path path = locate(setting).value_or(sys::Path());
  const bool is_covered = std::ranges::any_of(bounds, [&](const Setting& bound) {
    const auto top = locate(bound);
    const auto real_top = top ? sys::real_path(*top) : std::nullopt;
    return top && real_top && path.is_within(*top) &&
           sys::HostFiles().resolve(path).path.is_within(sys::Path(*real_top));
  });
  if (is_covered) setting.value = path;
  return is_covered;
}

bool Bounds::covers(Setting& setting) const {
  if (only_narrows(setting) || is_harmless(setting)) return true;
  if (setting.key == Key::ro || setting.key == Key::rw) return covers_path(setting);
  if (setting.key == Key::allow) {
    const auto rule = rules::HostRule::parse(sys::trim(setting.value));
    if (!rule) config::refuse_value(setting, "HOST[:PORT]");
    return allows(*rule);
  }
  if (setting.key == Key::packages || setting.key == Key::packages_before)
    return covers_packages(setting, all(Key::packages), all(Key::packages_before));
  const std::vector<Setting> bounds = all(setting.key);
  if (const auto amount = amount_of(setting)) {
    // Only the operator can lift a default.
    return (bounds.empty() && *amount != static_cast<double>(plan::Limits::lifted)) ||
           std::ranges::any_of(bounds, [&](const Setting& bound) { return amount <= amount_of(bound); });
  }
  const auto same = std::ranges::find_if(bounds, [&](const Setting& bound) { return is_within_value(setting, bound); });
  // In a profile, the same words may start with a variable.
  if (same != bounds.end() && setting.value.starts_with("${")) setting.origin = same->origin;
  return same != bounds.end();
}

Setting Bounds::admit(Setting setting) const {
  const std::string key(config::option_for(setting.key).profile_key);
  if (covers(setting)) return setting;
  refuse_beyond(
      key, sys::format("{} is beyond what this runner permits; ask for less, or have the operator add it to --ceiling",
                       setting.entry.empty() ? setting.value.substr(0, 200) : setting.entry.substr(0, 200)));
}

config::RelaySpec Bounds::admit(config::RelaySpec relay) const {
  const std::string key = "relay." + relay.name.substr(0, 80);
  const auto named = [&](const auto& other) { return other.first.name == relay.name; };
  if (std::ranges::any_of(profiles_.relays, named))
    refuse_beyond(key, "a profile has a relay of that name; choose another");
  if (relay == config::RelaySpec{.name = relay.name}) {
    const auto operators = std::ranges::find_if(ceiling_.relays, named);
    if (operators == ceiling_.relays.end())
      refuse_beyond(key, "the ceiling has no such relay; describe it, or have it added");
    return operators->first;
  }
  if (const char* name = operators_key_in(relay)) {
    refuse_beyond(sys::format("{}.{}", key, name),
                  "only the operator can set it; leave it out, and PUT the secret to /v1/agents/ID/secrets");
  }
  const size_t start = std::min(relay.upstream.find("://"), relay.upstream.size()) + 3;
  const std::string authority =
      start > relay.upstream.size() ? "" : relay.upstream.substr(start, relay.upstream.find('/', start) - start);
  auto place = rules::HostRule::parse(authority);
  if (!place) throw sys::Error(key + ".upstream must be a URL such as https://api.example.com");
  if (place->port == 0) place->port = relay.upstream.starts_with("https") ? 443 : 80;
  Setting port{.key = Key::host_port, .value = std::to_string(place->port)};
  if (place->host == "127.0.0.1" ? !covers(port) : place->host == "localhost" || !allows(*place)) {
    refuse_beyond(key + ".upstream",
                  sys::format("{} is not among the ceiling's hosts, or its host ports at 127.0.0.1", place->text()));
  }
  relay.secret_is_given = relay.is_requested = true;
  return relay;
}

std::vector<Setting> Bounds::imposed(const std::vector<Setting>& asked) const {
  const auto lends_packages = [](const Setting& one) { return one.key == Key::packages && one.value == "true"; };
  const bool installs =
      std::ranges::any_of(asked, lends_packages) || std::ranges::any_of(profiles_.settings, lends_packages);
  std::vector<Setting> settings;
  std::ranges::copy_if(ceiling_.settings, std::back_inserter(settings), [&](const Setting& one) {
    const bool is_decided = std::ranges::count(asked, one.key, &Setting::key) +
                                std::ranges::count(profiles_.settings, one.key, &Setting::key) >
                            0;
    return (only_narrows(one) && one.key != Key::protect_git) || one.key == Key::hold ||
           ((amount_of(one) || (one.key == Key::packages_before && installs)) && !is_decided);
  });
  const auto has = [&](Key key) {
    const auto is_it = [&](const Setting& one) { return one.key == key && one.value != "false"; };
    return std::ranges::any_of(asked, is_it) || std::ranges::any_of(profiles_.settings, is_it);
  };
  if (has(Key::containers) && has(Key::image))
    std::ranges::copy(container_clients(caller_), std::back_inserter(settings));
  return settings;
}

}  // namespace hutch::runner
