#include "planner/mcp/sharing.h"

#include <algorithm>

#include "planner/files/layout.h"
#include "sys/error.h"

namespace hutch::planner {
namespace {

using config::Key;
using config::Setting;

// The add-on that knows a launcher's caches and mirrors.
std::string toolchain_of(const std::string& program) {
  const std::string name = sys::base_name(program);
  if (sys::is_one_of(name, {"npx", "npm", "pnpm", "pnpx", "yarn", "bun", "bunx", "deno"})) return "node";
  if (sys::is_one_of(name, {"uv", "uvx", "pipx"})) return "python";
  return name == "go" ? "go" : "";
}

std::vector<plan::SharedTree> trees_for(const plan::LocalServer& server, const plan::Plan& agent) {
  sys::Paths wanted = server.borrowed;
  if (agent.project_mode != plan::ProjectMode::none) wanted.push_back(agent.project);
  wanted.push_back(agent.outside_git_directory);
  for (const auto& config : agent.git_configs) {
    if (config.copy != config.original) wanted.push_back(config.copy.parent());
  }
  std::vector<plan::SharedTree> trees;
  // The steps are in order, so an outer tree comes before those that it brings along.
  for (const auto& step : agent.view.steps) {
    const auto brings_it = [&](const plan::SharedTree& tree) { return step.target.is_within(tree.path); };
    if (std::ranges::count(wanted, step.target) == 0 || std::ranges::any_of(trees, brings_it)) continue;
    const bool is_file = step.kind == MountStep::Kind::bind &&
                         !S_ISDIR(sys::try_lstat(step.source).value_or(sys::Stat{.st_mode = S_IFDIR}).st_mode);
    trees.push_back({step.target, !is_file});
  }
  return trees;
}

// What binds the agent binds its servers, and what it has in its environment is no secret from them.
std::vector<Setting> inherited_settings(const plan::LocalServer& server, const Policy& policy,
                                        const std::vector<Setting>& own, const config::Caller& caller) {
  std::vector<Setting> inherited;
  for (Setting setting : policy.servers.inheritable) {
    const bool is_variable = setting.key == Key::env_pass || setting.key == Key::env_set;
    const std::string_view value =
        setting.key == Key::env_pass ? caller.environment.get(setting.value).value_or("/") : setting.value;
    const bool may_lead_to_code =
        value.find('/') != std::string_view::npos && value.find("://") == std::string_view::npos;
    const auto overrules = [&](const Setting& other) {
      return other.key == setting.key && other.entry == setting.entry &&
             config::option_for(other.key).type != config::Option::Type::list;
    };
    const bool has_all_hosts = (setting.key == Key::packages || setting.key == Key::packages_before) &&
                               std::ranges::count(own, Key::host_network, &Setting::key) > 0;
    if ((is_variable && server.is_private && may_lead_to_code) || has_all_hosts || std::ranges::any_of(own, overrules))
      continue;
    // A path that the server's view lacks is no error there.
    setting.origin.kind = Origin::Kind::profile;
    inherited.push_back(std::move(setting));
  }
  return inherited;
}

}  // namespace

config::Embedding plan_server_sandbox(const plan::LocalServer& server, const Policy& agents_policy,
                                      const plan::Plan& agents_plan, const config::Caller& caller) {
  const auto own = agents_policy.servers.by_name.find(server.name);
  std::vector<Setting> settings =
      own == agents_policy.servers.by_name.end() ? std::vector<Setting>{} : own->second.settings;
  for (auto& setting : settings) setting.server.clear();
  std::ranges::move(inherited_settings(server, agents_policy, settings, caller), std::back_inserter(settings));
  const auto add = [&](Key key, const std::string& value) {
    settings.push_back({.key = key, .value = value, .origin = Origin::hutch("your MCP server " + server.name)});
  };
  add(Key::project, agents_plan.project);
  add(Key::project_mode, "none");
  add(Key::view, "system");
  add(Key::undo, "false");
  add(Key::state, "~");
  add(Key::ask, agents_plan.asking.is_on ? "true" : "false");
  if (agents_plan.asking.is_on) add(Key::ask_timeout, sys::format("{}ms", agents_plan.asking.wait.count()));
  const bool may_nest = agents_plan.process.filter == plan::SyscallFilter::nested;
  if (may_nest) add(Key::nested, "true");
  for (const auto& program : server.programs) {
    add(Key::program, program);
    if (const std::string toolchain = toolchain_of(program); !toolchain.empty()) add(Key::profile, toolchain);
  }
  for (const auto& folder : server.code) add(Key::ro, folder);
  config::Embedding embedding{.settings = std::move(settings), .own_state = server.state};
  embedding.role = plan::ServerRole{server.name, trees_for(server, agents_plan), server.is_private, may_nest};
  return embedding;
}

void fit_to_agent(plan::Plan& plan, const plan::ServerRole& role, const Site& site, Notes& notes) {
  // The agent's watch would not know of namespaces in which its covers can be moved.
  if (plan.containers || plan.image || (plan.process.filter != plan::SyscallFilter::standard && !role.may_nest))
    throw sys::Error("an MCP server can have no containers or image, and --nested only if the agent has it");
  for (const auto& tree : role.trees) {
    std::erase_if(plan.view.steps, [&](const MountStep& step) {
      if (step.purpose == Purpose::path && step.target.is_within(tree.path)) {
        notes.no_effect(step.origin, site.caller.shown(step.target),
                        "it sees that as the agent does; grant it to the agent");
      }
      return step.target.is_within(tree.path);
    });
    insert_step(plan.view.steps, {.kind = tree.is_directory ? MountStep::Kind::tmpfs : MountStep::Kind::data,
                                  .target = tree.path,
                                  .read_only = true,
                                  .purpose = Purpose::empty,
                                  .origin = Origin::hutch("the agent's view")});
  }
  for (const auto& step : plan.view.steps) {
    const auto place = role.is_private && step.purpose == Purpose::program ? site.taint_of(step.target) : std::nullopt;
    if (!place) continue;
    throw sys::Error(
        sys::format("it has secrets, and a sandboxed command could have written {}; if you have checked it, run: hutch "
                    "gc --forget {}",
                    site.caller.shown(step.target), site.caller.pasted(*place)));
  }
  plan.role = role;
}

}  // namespace hutch::planner
