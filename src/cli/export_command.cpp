#include "cli/commands.h"
#include "cli/output.h"
#include "cli/project_policy.h"
#include "settings/conversations.h"

namespace hutch::cli {

int export_command(const Arguments& arguments) {
  const std::string& agent = arguments.operands[0];
  const Strings ids(arguments.operands.begin() + 1, arguments.operands.end());
  const auto caller = config::Caller::current();
  const sys::HostFiles files;
  const auto facts = planner::Facts::of_host(files, caller);
  const Arguments short_form{.settings = {config::Setting::flag(config::Key::profile, agent),
                                          config::Setting::flag(config::Key::repo, "true")}};
  ProjectPolicy asked(short_form, facts);
  asked.policy.files.brings_conversations = true;
  if (asked.policy.files.conversations.empty()) {
    throw sys::Error(
        sys::format("the profile {} has no `files.conversations`, so hutch can't tell where they are", agent));
  }
  const plan::Plan plan = asked.make_plan(facts);
  if (plan.conversations.empty()) {
    throw sys::Error(
        sys::format("{0} has no place for this project's conversations on the host; start {0} there once, in {1}",
                    agent, caller.shown(plan.project)));
  }
  const auto [exported, problems] = settings::export_conversations(plan, ids);
  for (const auto& file : exported) print(file.text() + "\n");
  for (const auto& problem : problems) sys::tell(problem);
  if (!exported.empty()) {
    sys::tell("the sandbox wrote these, and an agent that resumes one on the host believes what it says");
  } else if (problems.empty()) {
    sys::tell(ids.empty() ? "the host has all of this project's conversations"
                          : "no conversation that the host lacks has that id");
  }
  return problems.empty() && (ids.empty() || !exported.empty()) ? 0 : 1;
}

}  // namespace hutch::cli
