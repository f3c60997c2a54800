#include "policy/make_plan.h"

#include "policy/planning.h"
#include "protocol/installation.h"
#include "protocol/names.h"
#include "sys/error.h"
#include "sys/path.h"

namespace hutch::policy {
namespace {

// Returns the path to open: free of links if the sandbox could tamper with it.
std::string plan_output(Planning& planning, std::string_view key) {
  const auto setting = planning.policy.scalar(key);
  if (!setting) return "";
  // A flag names its output as the shell would, wherever the project is.
  const bool from_here = setting->from_flag && !setting->value.starts_with('~');
  const auto path = from_here ? sys::join_path(planning.caller.directory, setting->value) : planning.absolute(*setting);
  if (!path || path->starts_with("/dev/") || path->starts_with("/proc/")) return path.value_or("");
  const Resolved file = planning.trust(*path, setting->origin);
  const std::string directory = sys::parent_path(file.path);
  const bool writable = ::access((file.exists() ? file.path : directory).c_str(), W_OK) == 0;
  if (!writable || S_ISDIR(file.mode))
    sys::fail("write " + file.path + " (from " + setting->origin + ")", writable ? EISDIR : errno);
  return file.path;
}

void trust_own_files(Planning& planning) {
  const std::string executable = sys::own_executable();
  for (const auto& path :
       {executable, sys::parent_path(executable) + "/hutch-bwrap", protocol::helper_directory(executable)}) {
    if (planning.resolver.resolve(path).exists()) planning.trust(path, "hutch itself");
  }
  for (const auto& file : planning.policy.files) planning.trust(file, "--profile");
}

}  // namespace

protocol::Plan make_plan(const std::vector<Setting>& flags, const Caller& caller) {
  const Policy policy(flags, caller);
  Planning planning{.policy = policy, .caller = caller};
  protocol::Plan& plan = planning.plan;
  plan.base = policy.base;
  plan.profiles = policy.profiles;
  plan.runtime_directory = caller.runtime_directory;
  plan.state_directory = planning.resolver.resolve(caller.state_directory).path;
  if (const auto name = policy.scalar("name")) {
    protocol::check_name(name->value);
    plan.name = name->value;
  }

  plan_limits(planning);
  plan_base_view(planning);
  plan_project(planning);
  plan_grants(planning);
  plan_git(planning);
  plan_exec_helpers(planning);
  plan_network(planning);
  plan_relays(planning);
  plan_containers(planning);
  plan_environment(planning);
  plan.report_file = plan_output(planning, "report");
  plan.network.log = plan_output(planning, "network.log");
  trust_own_files(planning);
  plan_protections(planning);
  plan_generated_files(planning);
  plan_git_identity(planning);
  if (caller.uid == 0) hide_root_secrets(planning);
  plan.view.steps = planning.layout.steps();
  if (caller.uid == 0) disarm_root(planning, plan.view.steps);
  plan_confinement(planning);
  return std::move(plan);
}

}  // namespace hutch::policy
