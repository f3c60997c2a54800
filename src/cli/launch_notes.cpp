#include "cli/launch_notes.h"

#include <algorithm>

#include "cli/output.h"
#include "cli/save_commands.h"
#include "cli/status_overview.h"
#include "config/merge.h"
#include "plan/json.h"
#include "plan/state_paths.h"
#include "sys/error.h"
#include "sys/files.h"

namespace hutch::cli {
namespace {

sys::Path file_of_said_lines(const Arguments& arguments, const plan::Plan& plan) {
  Strings profiles{plan.base};
  for (const auto& setting : arguments.settings) {
    if (setting.key == config::Key::profile) profiles.push_back(setting.value);
  }
  std::ranges::sort(profiles);
  return plan::project_state_directory(plan.state_directory, plan.project) / "said" /
         plan::encode_as_path(sys::join(profiles, " "));
}

config::Setting setting_of(const plan::Lack::Option& option) {
  auto setting =
      config::Setting::flag(std::ranges::find(config::policy_options(), option.flag, &config::Option::flag)->key,
                            option.value.empty() ? "true" : option.value);
  setting.server = option.server;
  return setting;
}

bool starts_agent(const Arguments& arguments, const config::Caller& caller) {
  return std::ranges::any_of(arguments.settings, [&](const config::Setting& setting) {
    const Strings command = setting.key == config::Key::profile ? config::command_of(setting.value, caller) : Strings{};
    return !command.empty() && !arguments.operands.empty() && arguments.operands[0] == command[0];
  });
}

// One command takes the options of one sandbox.
std::map<std::string, std::vector<plan::Lack::Option>> by_server(const std::vector<plan::Lack::Option>& options) {
  std::map<std::string, std::vector<plan::Lack::Option>> groups;
  for (const auto& option : options) groups[option.server].push_back(option);
  return groups;
}

}  // namespace

LaunchNotes::LaunchNotes(const Arguments& arguments, const plan::Plan& plan, const config::Caller& caller)
    : arguments_(arguments), caller_(caller) {
  if (!arguments.has("quiet") && (::isatty(STDERR_FILENO) != 0 || starts_agent(arguments, caller)))
    said_.waiting_work = mention_waiting_work(caller, plan);
  // An agent's run also looks when it has nothing to say, so that a fault that comes back is named again.
  if (arguments.has("quiet") || plan.project_mode == plan::ProjectMode::none ||
      (plan.warnings.size() == plan.dangers.size() && plan.imports.empty()))
    return;
  const sys::Path file = file_of_said_lines(arguments, plan);
  const std::string before = sys::try_read_file(file).value_or("");
  const Strings said = sys::split(before, '\0');
  std::string now;
  for (const auto& line : plan.warnings) {
    if (sys::contains(plan.dangers, line)) continue;
    now += line + '\0';
    if (sys::contains(said, line)) said_.repeats.push_back(line);
  }
  if (now != before) said_.memo = {file, now};
  for (const auto& lack : plan.lacks) {
    if (lack.is_doubted || sys::contains(said, plan::text_of(lack, caller.home))) continue;
    std::ranges::copy_if(lack.fix, std::back_inserter(fixes_),
                         [&](const auto& option) { return std::ranges::count(fixes_, option) == 0; });
  }
}

void LaunchNotes::offer(const plan::Plan& plan) const {
  for (const auto& line : plan.warnings) {
    if (!sys::contains(said_.repeats, line) && !sys::contains(plan.dangers, line)) sys::tell(line);
  }
  Strings texts;
  for (const auto& [server, fixes] : by_server(fixes_)) texts.push_back(plan::text_of(fixes, caller_.home));
  print_line(sys::format("Save {}?", sys::join(texts, ", and ")));
  const std::string answer = read_answer("[p] for this project  [a] for all projects  [Enter] no: ").value_or("");
  if (const bool is_for_all = sys::is_one_of(answer, {"a", "all"});
      is_for_all || sys::is_one_of(answer, {"p", "y", "yes"})) {
    for (const auto& [server, fixes] : by_server(fixes_)) {
      Arguments saving;
      if (is_for_all) saving.own["all-projects"] = {"true"};
      std::ranges::transform(fixes, std::back_inserter(saving.settings), setting_of);
      std::ranges::copy_if(arguments_.settings, std::back_inserter(saving.settings),
                           [](const config::Setting& setting) { return setting.key == config::Key::project; });
      grant_and_save(saving);
    }
  } else {
    sys::tell("nothing was saved; to save it later: hutch grant --save " + sys::join(texts, "; hutch grant --save "));
  }
  if (!said_.memo) return;
  sys::make_directories(said_.memo->file.parent());
  sys::replace_file(said_.memo->file, said_.memo->text, false);
}

}  // namespace hutch::cli
