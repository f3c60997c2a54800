#include "cli/commands.h"
#include "cli/output.h"
#include "cli/project_policy.h"
#include "cli/resume_launch.h"
#include "settings/conversations.h"

namespace hutch::cli {
namespace {

// The host's agent would take the draft's files for the project's.
bool tell_of_drafted_conversations(const plan::Plan& plan, const std::string& agent) {
  Strings drafts;
  for (const auto& launch : launches_in(plan.state_directory, plan.project)) {
    if (launch.lies_in_draft() && launch.was_draft && (launch.agent == agent || launch.short_form == agent) &&
        (!launch.conversation.id.empty() || launch.knowledge != Launch::Knowledge::known))
      drafts.push_back(sys::shell_word(launch.name));
  }
  if (drafts.empty()) return false;
  sys::tell(sys::format(
      "a draft's conversations stay in the draft, so that leaves out those of {}; to go on there: hutch resume {}",
      sys::listed(drafts), drafts[0]));
  return true;
}

}  // namespace

// Never done unasked: the host's agent would continue the newest conversation, and believe what it says.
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
  const bool has_drafts = tell_of_drafted_conversations(plan, agent);
  if (!exported.empty()) {
    sys::tell("the sandbox wrote these, and an agent that resumes one on the host believes what it says");
  } else if (problems.empty()) {
    sys::tell(!ids.empty() ? "no conversation that the host lacks has that id"
              : has_drafts ? "the host has all the others"
                           : "the host has all of this project's conversations");
  }
  return problems.empty() && (ids.empty() || !exported.empty()) ? 0 : 1;
}

}  // namespace hutch::cli
