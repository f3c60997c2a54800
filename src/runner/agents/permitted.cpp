#include "runner/agents/permitted.h"

#include "plan/names.h"
#include "runner/api/api_error.h"
#include "runner/api/socket_file.h"
#include "sys/error.h"
#include "sys/files.h"
#include "sys/path.h"

namespace hutch::runner {
namespace {

std::string permitted_project(const ipc::ServeOptions& options, const std::string& wanted) {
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

}  // namespace

void check_id(const std::string& id) try { plan::check_name(id, "id"); } catch (const sys::Error& error) {
  throw ApiError(400, "bad_id", error.what());
}

Policy permitted_policy(const ipc::ServeOptions& options, const AgentSpec& spec) {
  constexpr size_t most_profiles = 64;
  check_id(spec.id);
  check_socket_length(options.runtime_directory, spec.id);
  if (spec.profiles.size() > most_profiles)
    throw ApiError(400, "bad_request", sys::format("a request can name at most {} profiles", most_profiles));
  Policy policy{.project = permitted_project(options, spec.project),
                .profiles = spec.profiles,
                .sockets = {{.host_path = agent_socket_path(options.runtime_directory, spec.id),
                             .inside_path = "/run/hutch/agent.sock"}}};
  if (policy.profiles.empty() && !options.profiles.empty())
    policy.profiles = {options.bases.empty() ? options.profiles.front() : options.bases.front()};
  for (const auto& name : policy.profiles) check_profile(options, name);
  if (!options.bases.empty() && std::ranges::find_first_of(policy.profiles, options.bases) == policy.profiles.end()) {
    throw ApiError(403, "profile_not_offered",
                   "the default base, workspace, is not offered; add one of: " + sys::join(options.bases, ", "));
  }
  for (const auto& path :
       {options.runtime_directory, options.state_directory, options.broker.credentials_file, options.broker.key_file}) {
    if (!path.empty()) policy.options.push_back("--hide=" + path);
  }
  for (const auto& path : {options.broker.ca_file, options.broker.certificate_file}) {
    if (!path.empty()) policy.options.push_back("--protect=" + path);
  }
  return policy;
}

}  // namespace hutch::runner
