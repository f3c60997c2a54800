#include <algorithm>

#include "cli/commands.h"
#include "cli/help.h"
#include "cli/output.h"
#include "config/merge.h"
#include "plan/report.h"
#include "sandbox/sudo.h"
#include "sys/error.h"
#include "sys/fd.h"
#include "sys/path.h"
#include "sys/process.h"

namespace hutch::cli {
namespace {

int print_help(const std::vector<Command>& commands, std::string_view topic = "") {
  const auto command = std::ranges::find(commands, topic, &Command::name);
  print(command == commands.end() ? overview_of(commands) : usage_of(*command));
  return 0;
}

// Options of `run`, then a profile that has a command, then that command's arguments.
int run_short_form(const std::vector<Command>& commands, std::span<char*> words) {
  const Command& run = *std::ranges::find(commands, "run", &Command::name);
  const Arguments arguments = parse_arguments(run, words);
  if (arguments.has("help")) return print_help(commands);
  if (arguments.operands.empty()) throw sys::Error("no agent is named; try `hutch claude`, or `hutch run` for a shell");
  const std::string& name = arguments.operands[0];
  Strings names;
  for (const auto& command : commands) names.emplace_back(command.name);
  if (sys::contains(names, name))
    throw sys::Error(sys::format("the options of a command go after its name: hutch {} OPTIONS", name));

  const auto caller = config::Caller::current();
  const Strings profiles = config::profile_names(caller);
  if (sys::contains(profiles, name)) {
    const Strings command = config::command_of(name, caller);
    if (!command.empty()) return short_command(arguments, command);
    throw sys::Error(sys::format("the profile {0} has no command; to run one with it: hutch run -p {0} -- COMMAND",
                                 sys::shell_word(name)));
  }
  std::ranges::copy(config::built_in_agents(), std::back_inserter(names));
  throw sys::Error(sys::format("unknown command '{}'{} To sandbox a program: hutch run -- {}", name,
                               suggestion_for(name, names), sys::shell_word(name)));
}

// `all` starts with hutch's own name.
int dispatch(std::span<char*> all) {
  if (!all.empty() && sys::base_name(all[0]) == "sudo") return sandbox::act_as_sudo(all);
  const auto words = all.subspan(all.empty() ? 0 : 1);
  if (words.empty()) throw sys::Error("no command given; try `hutch claude`, `hutch run`, or `hutch --help`");
  const std::string name = words[0];
  if (name == "--version") {
    print("hutch " HUTCH_VERSION "\n");
    return 0;
  }
  const std::vector<Command> commands = all_commands();
  if (name == "--help" || name == "-h" || name == "help") return print_help(commands, words.size() > 1 ? words[1] : "");
  const auto found = std::ranges::find(commands, name, &Command::name);
  if (found == commands.end()) return run_short_form(commands, all);
  const Command& command = *found;
  const Arguments arguments = parse_arguments(command, words);
  if (!arguments.has("help")) return command.run(arguments);
  print(usage_of(command));
  return 0;
}

}  // namespace
}  // namespace hutch::cli

int main(int argc, char** argv) try {
  hutch::sys::fill_standard_descriptors();
  ::signal(SIGCHLD, SIG_DFL);  // If the caller ignored it, no child could be waited for.
  // All output is unbuffered, so there is nothing for the library's exit handlers to do.
  ::_exit(hutch::cli::dispatch(std::span(argv, argc)));
} catch (const std::exception& error) {
  hutch::sys::tell(error.what());
  return hutch::plan::status_refused;
}
