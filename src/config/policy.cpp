#include "config/policy.h"

#include <algorithm>

#include "config/merge.h"
#include "config/quantities.h"
#include "plan/names.h"
#include "sys/error.h"
#include "sys/files.h"

namespace hutch::config {
namespace {

constexpr auto feature_names =
    std::to_array<std::string_view>({"network", "nested", "containers", "sockets", "devices"});
constexpr auto view_names = std::to_array<std::string_view>({"system", "host"});

template <class Enum>
Enum parse_choice(const Setting& setting, std::span<const std::string_view> names) {
  const auto found = std::ranges::find(names, setting.value);
  if (found == names.end()) {
    refuse_value(setting,
                 sys::format("{} or {}", sys::join(Strings(names.begin(), names.end() - 1), ", "), names.back()));
  }
  return static_cast<Enum>(found - names.begin());
}

PathSpec path_in(const Setting& setting) { return PathSpec::parse(setting, setting.value); }
PathSpec entry_of(const Setting& setting) { return PathSpec::parse(setting, setting.entry); }
bool is_on(const Setting& setting) { return setting.value == "true"; }
std::optional<Origin> asker_of(const Setting& setting) {
  return is_on(setting) ? std::optional(setting.origin) : std::nullopt;
}

// A flag names its output as the shell would, wherever the project is.
PathSpec output_in(Setting setting, const Caller& caller) {
  if (setting.origin.is_flag() && !setting.value.starts_with('~'))
    setting.value = sys::join_path(caller.directory, setting.value);
  return path_in(setting);
}

Asked<rules::HostRule> host_rule_in(const Setting& setting) {
  auto rule = rules::HostRule::parse(sys::trim(setting.value));
  if (!rule) {
    refuse_value(setting,
                 "HOST[:PORT], where HOST is an ASCII name, *.suffix, * or an address, with no scheme or path");
  }
  rule->origin = setting.origin.text;
  return {*rule, setting.origin};
}

plan::QuietHost quiet_host_in(Setting setting) {
  const Strings words = sys::split(setting.value, ' ');
  const auto count = words.size() == 2 ? sys::parse_number<uint64_t>(words[1]) : std::nullopt;
  if (words.size() != 1 && !count) refuse_value(setting, "HOST[:PORT], or that and a count");
  setting.value = words[0];
  return {host_rule_in(setting).value, count.value_or(0)};
}

rules::AddressRange range_in(const Setting& setting) {
  const auto range = rules::AddressRange::parse(sys::trim(setting.value));
  if (!range) refuse_value(setting, "a range such as 10.0.0.0/8");
  return *range;
}

rules::AddressRange stub_range_in(const Setting& setting) {
  const rules::AddressRange range = range_in(setting);
  const rules::AddressScope scope = rules::scope_of(range.network);
  if (!range.network.is_v4() || range.bits != 96 + plan::named_range_bits || range.network.bytes[15] != 0 ||
      range.network.bytes[14] % 16 != 0 || scope == rules::AddressScope::loopback ||
      scope == rules::AddressScope::unreachable) {
    refuse_value(setting, "a unicast IPv4 range of 20 bits, such as 10.200.16.0/20");
  }
  return range;
}

std::string variable_name(Setting setting, const std::string& name) {
  setting.value = name;
  if (name.empty() || name.find_first_of("= ") != std::string::npos || !sys::is_plain_text(name))
    refuse_value(setting, "a variable's name, without spaces, = or control characters");
  return name;
}

std::pair<PathSpec, sys::Path> moved_socket_in(const Setting& setting) {
  const size_t equals = setting.value.find('=');
  if (equals == std::string::npos || !setting.value.starts_with('/')) refuse_value(setting, "/PATH/INSIDE=SOCKET");
  return {PathSpec::parse(setting, setting.value.substr(equals + 1)), sys::Path(setting.value.substr(0, equals))};
}

Policy::Publish publish_in(const Setting& setting) {
  const std::string_view text = setting.value;
  const size_t colon = text.find(':');
  return {.host_port = text.starts_with("0:") ? uint16_t{0} : parse_port(setting, text.substr(0, colon)),
          .port = parse_port(setting, text.substr(colon + 1))};
}

void add_program(Policy::Files& files, const Setting& setting) {
  if (setting.value.empty()) refuse_value(setting, "a program's name or path");
  if (setting.value.find('/') != std::string::npos || setting.value.starts_with("${")) {
    files.program_paths.push_back(path_in(setting));
  } else {
    files.program_names.push_back({setting.value, setting.origin});
  }
}

std::string nonempty(const Setting& setting, const std::string& expected) {
  if (setting.value.empty()) refuse_value(setting, expected);
  return setting.value;
}

uint64_t memory_in(const Setting& setting) {
  const uint64_t bytes = parse_size(setting);
  if (bytes < 8 * sys::mebibyte) refuse_value(setting, "at least 8M");
  return bytes;
}

// Those that the terminal sends as one byte, less the ones that it or every program needs.
char ask_key_in(const Setting& setting) {
  const std::string name = sys::lowercase(setting.value);
  if (name.size() != 6 || !name.starts_with("ctrl-") ||
      std::string_view("]^_\\abefgklnoprtuvwxy").find(name[5]) == std::string_view::npos)
    refuse_value(setting, "a key such as ctrl-] or ctrl-g, and none of ctrl-c, d, h, i, j, m, q, s, z or [");
  return name[5];
}

Milliseconds ask_timeout_in(const Setting& setting) {
  const Milliseconds time = parse_duration(setting);
  if (time > plan::Asking::longest_wait) refuse_value(setting, "at most 2m");
  return time;
}

std::string ref_pattern_in(const Setting& setting) {
  const std::string force = setting.value.starts_with('+') ? "+" : "";
  const std::string text = setting.value.substr(force.size());
  if (text.empty() || text.starts_with('-') || !sys::is_plain_text(text) ||
      text.find_first_of(" ~^:?[\\") != std::string::npos)
    refuse_value(setting, "a branch, or a pattern such as 'agent/*'");
  return force + (text.starts_with("refs/") ? text : "refs/heads/" + text);
}

constexpr auto paste_names = std::to_array<std::string_view>({"programs", "path"});

// No default case, so that the compiler asks about each new key.
void take(Policy& policy, const Setting& setting, const Caller& caller) {
  Policy::Files& files = policy.files;
  Policy::Network& network = policy.network;
  Policy::Process& process = policy.process;
  const Origin& origin = setting.origin;
  // clang-format off
  switch (setting.key) {
    case Key::none: case Key::profile: case Key::draft: case Key::no_ask: case Key::no_undo: break;  // Merging has dealt with these.
    case Key::project: files.project = nonempty(setting, "a directory"); break;
    case Key::repo: files.repo = is_on(setting); break;
    case Key::project_mode: files.project_mode = {parse_choice<plan::ProjectMode>(setting, plan::project_mode_names), origin}; break;
    case Key::undo: files.undo = {is_on(setting), origin}; break;
    case Key::undo_size: files.undo_size = {parse_size(setting), origin}; break;
    case Key::undo_keep: files.undo_keep = {parse_duration(setting), origin}; break;
    case Key::view: files.view = parse_choice<ViewKind>(setting, view_names); break;
    case Key::ro: files.ro.push_back(path_in(setting)); break;
    case Key::rw: files.rw.push_back(path_in(setting)); break;
    case Key::state: files.state.push_back(path_in(setting)); break;
    case Key::program: add_program(files, setting); break;
    case Key::import: files.imports.push_back(path_in(setting)); break;
    case Key::import_from: files.import_sources.emplace_back(entry_of(setting), path_in(setting)); break;
    case Key::import_keys: files.import_keys.emplace_back(entry_of(setting), sys::split(setting.value, '\0')); break;
    case Key::defaults: files.defaults.emplace_back(entry_of(setting), sys::split(setting.value, '\0')); break;
    case Key::hide: files.hide.push_back(path_in(setting)); break;
    case Key::mask: files.mask.push_back(path_in(setting)); break;
    case Key::protect: files.protect.push_back(path_in(setting)); break;
    case Key::hold: files.hold.push_back(path_in(setting)); break;
    case Key::unhide: files.unhide.push_back(path_in(setting)); break;
    case Key::unprotect: files.unprotect.push_back(path_in(setting)); break;
    case Key::socket: files.sockets.push_back(path_in(setting)); break;
    case Key::socket_at: files.sockets_at.push_back(moved_socket_in(setting)); break;
    case Key::device: files.devices.push_back(path_in(setting)); break;
    case Key::generate: files.generated.emplace_back(entry_of(setting), setting.value); break;
    case Key::scratch: files.scratch.push_back(path_in(setting)); break;
    case Key::no_conversations: files.brings_conversations = !is_on(setting); break;
    case Key::conversations: files.conversations.push_back(path_in(setting)); break;
    case Key::hold_settings: files.holds_settings = is_on(setting) ? std::optional(setting.origin) : std::nullopt; break;
    case Key::protect_git: files.protects_git = is_on(setting); break;
    case Key::git_fetch: policy.lending.fetch = asker_of(setting); break;
    case Key::git_push: policy.lending.push.push_back({ref_pattern_in(setting), origin}); break;
    case Key::git_sign: policy.lending.sign = asker_of(setting); break;
    case Key::ssh_key: policy.lending.ssh_keys.push_back(path_in(setting)); break;
    case Key::env_pass: process.passed.push_back({variable_name(setting, setting.value), origin}); break;
    case Key::env_set: process.set.push_back({{variable_name(setting, setting.entry), setting.value}, origin}); break;
    case Key::allow: network.allow.push_back(host_rule_in(setting)); break;
    case Key::deny: network.deny.push_back(host_rule_in(setting)); break;
    case Key::allow_address: network.addresses.push_back({range_in(setting), origin}); break;
    case Key::host_port: network.host_ports.push_back({parse_port(setting, setting.value), origin}); break;
    case Key::publish: network.publish.push_back({publish_in(setting), origin}); break;
    case Key::packages: policy.packages.wanted = asker_of(setting); break;
    case Key::packages_before: policy.packages.before = {parse_cutoff(setting), origin}; break;
    case Key::callback_port: network.callback_ports.push_back({parse_port(setting, setting.value), origin}); break;
    case Key::quiet_host: network.quiet.push_back(quiet_host_in(setting)); break;
    case Key::stub_range: network.stub_range = stub_range_in(setting); break;
    case Key::host_network: network.host = asker_of(setting); break;
    case Key::net_log: network.log = output_in(setting, caller); break;
    case Key::timeout: policy.limits.timeout = parse_duration(setting); break;
    case Key::memory: policy.limits.memory = memory_in(setting); break;
    case Key::pids: policy.limits.pids = parse_liftable(setting); break;
    case Key::cpus: policy.limits.cpus = parse_fraction(setting); break;
    case Key::tmp_size: policy.limits.tmp_size = parse_liftable(setting); break;
    case Key::nested: (is_on(setting) ? process.nested : process.declines_nested) = origin; break;
    case Key::inner_bwrap: process.inner_bwrap.push_back({setting.value, origin}); break;
    case Key::clipboard: process.may_set_clipboard = is_on(setting); break;
    case Key::paste: process.pastes_path = parse_choice<size_t>(setting, paste_names) == 1; break;
    case Key::ide: process.ide_locks = path_in(setting); break;
    case Key::acp: process.speaks_acp = is_on(setting); break;
    case Key::acp_args: process.acp_arguments.push_back(setting.value); break;
    case Key::prefer_nested: process.prefers_nested = {setting.value, origin}; break;
    case Key::containers: process.containers = asker_of(setting); break;
    case Key::image: policy.image = {nonempty(setting, "an image, such as debian:12"), origin}; break;
    case Key::images_size: policy.images_size = parse_size(setting); break;
    case Key::root: process.root = asker_of(setting); break;
    case Key::gpu: process.gpu = asker_of(setting); break;
    case Key::exec_wrapper: process.wrapper = {setting.value, origin}; break;
    case Key::exec_killer: process.killer = {setting.value, origin}; break;
    case Key::name: plan::check_name(setting.value); policy.name = setting.value; break;
    case Key::report: policy.report = output_in(setting, caller); break;
    case Key::ask: policy.asks = is_on(setting); break;
    case Key::ask_key: policy.ask_key = {ask_key_in(setting), origin}; break;
    case Key::ask_timeout: policy.ask_timeout = {ask_timeout_in(setting), origin}; break;
    case Key::learn: policy.learn = output_in(setting, caller); break;
    case Key::tools: case Key::inside: throw sys::Error(sys::format("{} sets {}, which only an MCP server has; put it under [mcp.NAME]", origin.text, option_for(setting.key).profile_key));
    case Key::forbid: policy.forbidden.push_back({parse_choice<Feature>(setting, feature_names), origin}); break;
  }
  // clang-format on
}

bool suits_server(Key key) {
  using enum Key;
  constexpr std::array of_whole_run{acp,
                                    acp_args,
                                    paste,
                                    ide,
                                    project,
                                    repo,
                                    project_mode,
                                    undo,
                                    undo_size,
                                    undo_keep,
                                    view,
                                    conversations,
                                    no_conversations,
                                    git_fetch,
                                    git_push,
                                    git_sign,
                                    timeout,
                                    nested,
                                    prefer_nested,
                                    containers,
                                    image,
                                    images_size,
                                    root,
                                    clipboard,
                                    exec_wrapper,
                                    exec_killer,
                                    socket_at,
                                    name,
                                    report,
                                    ask,
                                    ask_key,
                                    ask_timeout,
                                    learn};
  return std::ranges::count(of_whole_run, key) == 0;
}

void take_for_server(Policy::Server& server, const Setting& setting, const Caller& caller) {
  server.origin = setting.origin;
  if (setting.key == Key::tools) {
    (server.tools ? *server.tools : server.tools.emplace()).push_back(setting.value);
  } else if (setting.key == Key::inside) {
    server.stays_inside = is_on(setting);
  } else if (!suits_server(setting.key)) {
    throw sys::Error(sys::format("{} gives the MCP server {} an option that only a whole run has, {}; leave it out",
                                 setting.origin.text, setting.server,
                                 option_for(setting.key).profile_key.empty() ? option_for(setting.key).flag
                                                                             : option_for(setting.key).profile_key));
  } else if (setting.key == Key::profile &&
             (setting.value.find('/') != std::string::npos || setting.value.ends_with(".toml"))) {
    // It is read when the server starts, by which time the agent may have written a file.
    refuse_value(setting, "the name of a profile, since an MCP server can't include a file");
  } else {
    Policy checked;
    take(checked, setting, caller);
    server.settings.push_back(setting);
  }
}

bool is_inheritable(const Setting& setting) {
  using enum Key;
  if (setting.key == env_pass || setting.key == env_set) return setting.origin.is_option();
  return std::ranges::count(std::array{hide, deny, forbid, packages, packages_before, memory, pids, cpus, tmp_size},
                            setting.key) > 0;
}

// Two spellings of one value sort apart as text, so the values are sorted again.
template <class Item>
void sort_unique(std::vector<Item>& items) {
  std::sort(items.begin(), items.end());
  items.erase(std::unique(items.begin(), items.end()), items.end());
}

}  // namespace

PathSpec PathSpec::parse(const Setting& setting, std::string_view text) {
  PathSpec spec{.anchor = text.starts_with('/') ? Anchor::root : Anchor::project, .origin = setting.origin};
  if (text.empty()) refuse_value(setting, "a path");
  if (text.starts_with('~')) {
    if (text.size() > 1 && text[1] != '/') refuse_value(setting, "~ or ~/PATH; write another user's home in full");
    spec.anchor = Anchor::home;
    text.remove_prefix(1);
  } else if (const size_t end = text.find('}');
             !setting.origin.is_flag() && text.starts_with("${") && end != std::string_view::npos) {
    spec.anchor = Anchor::variable;
    spec.variable = text.substr(2, end - 2);
    text.remove_prefix(end + 1);
  }
  Strings parts = sys::split(text, '/');
  std::erase(parts, ".");
  spec.rest = sys::join(parts, "/");
  return spec;
}

std::string PathSpec::text() const {
  if (anchor == Anchor::project) return rest.empty() ? "." : rest;
  const std::string start = anchor == Anchor::home   ? "~"
                            : anchor == Anchor::root ? "/"
                                                     : sys::format("${{{}}}", variable);
  return rest.empty() ? start : sys::join_path(start, rest);
}

const Origin* Policy::forbidder_of(Feature feature) const {
  const auto found = std::ranges::find(forbidden, feature, &Asked<Feature>::value);
  return found == forbidden.end() ? nullptr : &found->origin;
}

void Policy::check_permitted(Feature feature, const Origin& asker, std::string_view other_fix) const {
  if (const Origin* forbidder = forbidder_of(feature)) {
    throw sys::Error(sys::format("{} forbids {}, which {} asks for; drop one of them{}", forbidder->text,
                                 feature_names.at(static_cast<size_t>(feature)), asker.text, other_fix));
  }
}

Policy make_policy(const std::vector<Setting>& flags, const Caller& caller) {
  MergedSettings merged = merge_settings(flags, caller);
  Policy policy{.base = merged.base, .profiles = std::move(merged.profiles), .profile_files = std::move(merged.files)};
  policy.files.project_mode.origin = Origin::profile(policy.base);
  for (const auto& setting : merged.settings) {
    if (!setting.server.empty()) {
      take_for_server(policy.servers.by_name[setting.server], setting, caller);
      continue;
    }
    take(policy, setting, caller);
    if (is_inheritable(setting)) policy.servers.inheritable.push_back(setting);
  }
  Policy::Network& network = policy.network;
  for (auto& [relay, origin] : merged.relays) network.relays.push_back({std::move(relay), origin});
  for (auto& [setup, origin] : merged.setups) network.setups.push_back({std::move(setup), origin});
  for (auto* list : {&network.allow, &network.deny}) sort_unique(*list);
  sort_unique(network.quiet);
  sort_unique(network.addresses);
  sort_unique(network.host_ports);
  sort_unique(network.publish);
  return policy;
}

void set_egress(Policy& policy, const plan::Egress& egress, const Caller& caller) {
  const Origin origin = Origin::hutch("the sandbox's network rules");
  Policy::Network& network = policy.network;
  network.allow.clear();
  network.addresses.clear();
  network.host_ports.clear();
  std::erase_if(network.deny, [&](const auto& rule) { return rule.origin == origin; });
  for (const auto& [key, values] : {std::pair{Key::allow, &egress.allow},
                                    {Key::allow_address, &egress.addresses},
                                    {Key::host_port, &egress.host_ports}}) {
    for (const auto& value : *values) take(policy, {.key = key, .value = value, .origin = origin}, caller);
  }
  for (const auto& value : egress.deny) {
    const Setting setting{.key = Key::deny, .value = value, .origin = origin};
    network.deny.push_back({{.host = range_in(setting).text(), .origin = origin.text}, origin});
  }
}

Key key_of(const plan::Grant& grant) { return std::ranges::find(policy_options(), grant.flag(), &Option::flag)->key; }

std::optional<plan::Grant> grant_of(const Setting& setting) {
  return plan::Grant::of(option_for(setting.key).flag, setting.value);
}

plan::Grant spelled_out(plan::Grant grant, const sys::Path& project, const Caller& caller) {
  using enum plan::Grant::Kind;
  const Setting setting = Setting::flag(key_of(grant), grant.value);
  if (grant.is_path()) {
    const PathSpec spec = path_in(setting);
    const sys::Path& start = spec.anchor == PathSpec::Anchor::home   ? caller.home
                             : spec.anchor == PathSpec::Anchor::root ? sys::Path("/")
                                                                     : project;
    grant.value = spec.rest.empty() ? start.text() : sys::join_path(start, spec.rest);
  } else if (grant.kind == publish) {
    const auto [outside, inside] = publish_in(setting);
    grant.value = outside == inside ? std::to_string(inside) : sys::format("{}:{}", outside, inside);
  } else {
    grant.value = grant.kind == allow           ? host_rule_in(setting).value.text()
                  : grant.kind == allow_address ? range_in(setting).text()
                                                : std::to_string(parse_port(setting, setting.value));
  }
  return grant;
}

void add_grant(Policy& policy, const plan::Grant& grant, const Origin& origin, const Caller& caller) {
  take(policy, {.key = key_of(grant), .value = grant.value, .origin = origin}, caller);
}

bool remove_grant(Policy& policy, const plan::Grant& grant, const Caller& caller) {
  Policy alone;
  add_grant(alone, grant, {}, caller);
  const auto remove = [](auto& from, const auto& one, auto key) {
    return one.empty() ? 0
                       : std::erase_if(from, [&](const auto& asked) { return key(asked.value) == key(one[0].value); });
  };
  Policy::Network& network = policy.network;
  return remove(network.allow, alone.network.allow, [](const rules::HostRule& rule) { return rule.text(); }) +
             remove(network.addresses, alone.network.addresses, std::identity()) +
             remove(network.host_ports, alone.network.host_ports, std::identity()) +
             remove(network.publish, alone.network.publish, std::identity()) >
         0;
}

}  // namespace hutch::config
