#include "planner/editor/editor.h"

#include <algorithm>

#include "plan/json.h"
#include "planner/files/imports.h"
#include "settings/provider_settings.h"

namespace hutch::planner {

IdeBridge plan_ide(const Policy& policy, const Site& site, const Layout& layout, const plan::NetworkPlan& network,
                   Notes& notes) {
  constexpr const char* port_variable = "CLAUDE_CODE_SSE_PORT";
  const auto port = sys::parse_number<uint16_t>(site.caller.environment.get(port_variable).value_or(""));
  const auto folder = policy.process.ide_locks && port ? site.locate(*policy.process.ide_locks) : std::nullopt;
  if (!folder) return {};
  const Origin& origin = policy.process.ide_locks->origin;
  const Resolved lock = site.files.resolve(sys::format("{}/{}.lock", original_of(*folder, policy, site), *port));
  if (!lock.is_file()) return {};  // The editor has gone.
  const settings::Document found =
      settings::parse_settings(site.files.read(lock.path, 65536).value_or(""), "lock.json");
  const Path inside = site.files.resolve(sys::parent_path(*folder)).path / sys::base_name(*folder);
  const char* obstacle = !network.isolated          ? "the run has the host's network"
                         : !site.is_untouched(lock) ? "a sandbox could have written its lock file"
                         : !layout.store_of(inside) ? "the agent has your own settings"
                         : settings::value_at(found, {"transport"}) != "ws" ? "it speaks no WebSocket"
                                                                            : nullptr;
  if (obstacle != nullptr) {
    notes.warnings.push_back(sys::format("hutch does not connect your editor, since {}", obstacle));
    return {};
  }
  IdeBridge bridge;
  bridge.ide.emplace().port = *port;
  bridge.ide->token = {.file = lock.path, .setting = {"authToken"}, .file_name = "lock.json"};
  // Init is the one process that is sure to be there. The folder is the run's own, since another may have no editor.
  const std::string stand_in =
      plan::json_line({{"pid", 1},
                       {"workspaceFolders", boost::json::array(1, boost::json::value(site.project.text()))},
                       {"ideName", settings::as_text(settings::value_at(found, {"ideName"}))},
                       {"transport", "ws"},
                       {"authToken", plan::secret_stand_in}});
  bridge.steps = {{.kind = MountStep::Kind::tmpfs,
                   .target = inside,
                   .size = 65536,
                   .purpose = Purpose::temporary,
                   .origin = origin},
                  generated_step(inside / sys::format("{}.lock", plan::ide_port), stand_in, origin)};
  bridge.variables = {{port_variable, std::to_string(plan::ide_port), false, origin},
                      {"ENABLE_IDE_INTEGRATION", "true", false, origin},
                      {"CLAUDE_CODE_IDE_SKIP_AUTO_INSTALL", "1", false, origin}};
  return bridge;
}

plan::EditorScope scope_for_editor(const plan::Plan& plan) {
  if (plan.project_mode == plan::ProjectMode::none) return {};
  plan::EditorScope scope{.project = plan.project};
  for (const auto& step : plan.view.steps) {
    // Git's config is a copy, which may lack secrets.
    if (conceals(step) || step.purpose == Purpose::copy || step.purpose == Purpose::state)
      scope.concealed.push_back(step.target);
  }
  std::erase_if(scope.concealed, [&](const Path& path) { return !path.is_within(plan.project); });
  return scope;
}

void bound_ide(plan::Plan& plan) {
  plan::Ide& ide = plan.network.ide.value();
  ide.scope = scope_for_editor(plan);
  if (plan.project_mode != plan::ProjectMode::rw) ide.unwritable.push_back(plan.project);
  for (const auto& step : plan.view.steps) {
    if (step.target.is_within(plan.project) && (step.read_only || step.purpose == Purpose::hold))
      ide.unwritable.push_back(step.target);
  }
}

bool speaks_acp(const Policy& policy, const Strings& command) {
  // An adapter, as in `codex-acp` or `npx @scope/codex-acp@2`.
  const auto is_adapter = [](const std::string& word) {
    const std::string name = sys::base_name(word);
    return name.substr(0, name.find('@')).ends_with("-acp") || word.find("-acp/") != std::string::npos;
  };
  const auto asks_for_it = [&](const std::string& word) {
    const std::string option = word.substr(0, word.find('='));
    return !word.ends_with("=false") && (sys::is_one_of(option, {"--acp", "--experimental-acp"}) ||
                                         sys::contains(policy.process.acp_arguments, option));
  };
  if (policy.process.speaks_acp || command.empty()) return policy.process.speaks_acp;
  const std::string program = sys::base_name(command[0]);
  const bool is_launcher =
      sys::is_one_of(program, {"npx", "npm", "pnpm", "pnpx", "yarn", "bun", "bunx", "node", "uvx", "env"});
  return std::ranges::any_of(command, asks_for_it) || is_adapter(program) ||
         (is_launcher && std::ranges::any_of(command, is_adapter));
}

}  // namespace hutch::planner
