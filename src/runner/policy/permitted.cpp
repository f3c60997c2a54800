#include "runner/policy/permitted.h"

#include <algorithm>

#include "config/quantities.h"
#include "plan/names.h"
#include "runner/agents/own_files.h"
#include "runner/api/socket_file.h"
#include "sys/files.h"

namespace hutch::runner {
namespace {

std::string permitted_project(const ipc::ServeOptions& options, const std::string& wanted) {
  if (options.projects.empty())
    throw ApiError(403, "project_not_offered", "this runner offers no project; add one with `hutch serve --projects`");
  const auto path = wanted.find('\0') == std::string::npos
                        ? sys::real_path(sys::join_path(options.projects.at(0), wanted) + "/.")
                        : std::nullopt;
  if (path && std::ranges::any_of(options.projects, [&](const auto& root) { return sys::is_within(*path, root); }))
    return *path;
  // One answer for both faults, so that it tells nothing about the rest of the host.
  throw ApiError(
      403, "project_not_offered",
      sys::format(
          "the project '{}' is not a directory under {}; name one that is, or add it with `hutch serve --projects`",
          wanted.substr(0, 200), sys::join(options.projects, " or ")));
}

bool asks_for_no_project(const AgentSpec& spec) {
  boost::system::error_code absent;
  const boost::json::value policy = spec.policy;
  const boost::json::value* mode = policy.find_pointer("/files/project", absent);
  return mode != nullptr && *mode == "none";
}

void check_profile(const ipc::ServeOptions& options, const std::string& name) {
  if (name.find('/') != std::string::npos || name.ends_with(".toml")) {
    throw ApiError(403, "profile_not_offered",
                   sys::format("'{}' is a file; a request can name only installed profiles", name.substr(0, 200)));
  }
  if (!options.profiles.empty() && !sys::contains(options.profiles, name)) {
    throw ApiError(403, "profile_not_offered",
                   sys::format("the profile '{}' is not offered; name one of: {}", name.substr(0, 200),
                               sys::join(options.profiles, ", ")));
  }
}

Strings permitted_profiles(const ipc::ServeOptions& options, Strings profiles) {
  constexpr size_t most_profiles = 64;
  if (profiles.size() > most_profiles)
    throw ApiError(400, "bad_request", sys::format("a request can name at most {} profiles", most_profiles));
  if (profiles.empty() && !options.profiles.empty())
    profiles = {options.bases.empty() ? options.profiles.front() : options.bases.front()};
  for (const auto& name : profiles) check_profile(options, name);
  if (!options.bases.empty() && std::ranges::find_first_of(profiles, options.bases) == profiles.end()) {
    throw ApiError(403, "profile_not_offered",
                   "the default base, workspace, is not offered; add one of: " + sys::join(options.bases, ", "));
  }
  return profiles;
}

// What the runner's own safety rests on.
Strings guarding_options(const Service& service) {
  const ipc::ServeOptions& options = service.options;
  Strings words;
  for (const auto& path : {options.runtime_directory, options.state_directory, options.broker.credentials_file,
                           options.broker.key_file, options.listen.token_file, options.listen.key_file}) {
    if (!path.empty()) words.push_back("--hide=" + path);
  }
  Strings trusted{options.broker.ca_file, options.broker.certificate_file, options.listen.certificate_file};
  trusted.insert(trusted.end(), service.profile_files.begin(), service.profile_files.end());
  for (const auto& path : trusted) {
    if (!path.empty()) words.push_back("--protect=" + path);
  }
  return words;
}

config::Embedding admitted_policy(const Bounds& bounds, const AgentSpec& spec) try {
  constexpr size_t most_settings = 1000;
  for (const char* key : {"include", "base", "command"}) {
    if (spec.policy.contains(key)) {
      throw ApiError(403, "beyond_ceiling",
                     sys::format("{}: a policy can't have it; name profiles in \"profiles\"", key));
    }
  }
  const config::Profile asked = config::parse_json_profile(spec.policy);
  if (asked.settings.size() > most_settings) throw sys::Error(sys::format("it has over {} values", most_settings));
  config::Embedding embedding;
  for (const auto& setting : asked.settings) embedding.settings.push_back(bounds.admit(setting));
  for (const auto& relay : asked.relays) embedding.relays.push_back(bounds.admit(relay));
  if (spec.is_guest) embedding.settings.push_back(config::Setting::flag(config::Key::project_mode, "none"));
  std::ranges::copy(bounds.imposed(embedding.settings), std::back_inserter(embedding.settings));
  return embedding;
} catch (const sys::Error& error) {
  throw ApiError(400, "bad_policy", sys::format("cannot use the policy: {}", error.what()));
}

const config::Setting* decided(config::Key key, const config::Embedding& embedding, const Bounds& bounds) {
  for (const auto* settings : {&embedding.settings, &bounds.profiles().settings}) {
    if (const auto found = std::ranges::find(*settings, key, &config::Setting::key); found != settings->end())
      return &*found;
  }
  return nullptr;
}

// With no project, all of its work is in its state and its root, where the next agent would find it.
bool shares_nothing(const AgentSpec& spec, const config::Embedding& embedding, const Bounds& bounds) {
  const auto* mode = decided(config::Key::project_mode, embedding, bounds);
  return mode != nullptr && (mode->value == "none" || (mode->value == "draft" && !spec.policy.empty()));
}

// The private directories are in memory, where the kernel can hold them to the quota.
void bound_private_directories(uint64_t quota, config::Embedding& embedding, const Bounds& bounds) {
  const auto* size = decided(config::Key::tmp_size, embedding, bounds);
  if (quota == 0 || (size != nullptr && config::parse_liftable(*size) <= quota)) return;
  std::erase_if(embedding.settings, [](const auto& setting) { return setting.key == config::Key::tmp_size; });
  embedding.settings.push_back(config::Setting::flag(config::Key::tmp_size, std::to_string(quota)));
}

}  // namespace

void check_id(const std::string& id) try { plan::check_name(id, "id"); } catch (const sys::Error& error) {
  throw ApiError(400, "bad_id", error.what());
}

Bounds bounds_of(const Service& service, const AgentSpec& spec) try {
  std::vector<config::Setting> flags;
  for (const auto& name : spec.profiles) flags.push_back(config::Setting::flag(config::Key::profile, name));
  return {service.ceiling, config::merge_settings(flags, service.caller), sys::Path(spec.project), service.caller};
} catch (const sys::Error& error) {
  throw ApiError(422, "sandbox_refused", error.what());
}

Permitted permitted_sandbox(const Service& service, AgentSpec& spec) {
  const ipc::ServeOptions& options = service.options;
  check_id(spec.id);
  check_socket_length(options.runtime_directory, spec.id);
  if (spec.is_guest) {
    spec.project = own_files_of(service, spec.sandbox);
  } else {
    const bool has_none = options.projects.empty() && asks_for_no_project(spec);
    if (!has_none) spec.project = permitted_project(options, spec.project);
    spec.profiles = permitted_profiles(options, spec.profiles);
    spec.sandbox = plan::generate_name(has_none ? "agent" : spec.project);
    if (has_none) spec.project = own_files_of(service, spec.sandbox);
  }
  Permitted permitted{.policy = {.project = spec.project, .profiles = spec.profiles}};
  permitted.policy.options = guarding_options(service);
  permitted.policy.options.push_back("--name=" + spec.sandbox);
  permitted.policy.sockets = {
      {agent_socket_path(options.runtime_directory, spec.is_guest ? spec.sandbox : spec.id), "/run/hutch/agent.sock"}};
  config::Embedding& embedding = permitted.embedding;
  if (!spec.policy.empty() || spec.is_guest || !options.ceiling.empty() || options.agent_disk != 0) {
    const Bounds bounds = bounds_of(service, spec);
    embedding = admitted_policy(bounds, spec);
    bound_private_directories(options.agent_disk, embedding, bounds);
    if (spec.is_guest || shares_nothing(spec, embedding, bounds))
      embedding.own_state = own_files_of(service, spec.sandbox);
  } else if (!spec.profiles.empty() && shares_nothing(spec, embedding, bounds_of(service, spec))) {
    embedding.own_state = own_files_of(service, spec.sandbox);
  }
  embedding.egress = spec.egress;
  embedding.is_guest = spec.is_guest;
  embedding.outlives_owner = options.keep_agents.count() != 0;
  if (embedding.outlives_owner)
    permitted.policy.options.push_back("--report=" + report_file_of(service, spec.sandbox).text());
  return permitted;
}

}  // namespace hutch::runner
