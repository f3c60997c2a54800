#include <algorithm>

#include "cli/commands.h"
#include "cli/output.h"
#include "protocol/report.h"
#include "sys/error.h"
#include "sys/fd.h"
#include "sys/process.h"

namespace hutch::cli {
namespace {

int print_help(const std::vector<Command>& commands) {
  print(
      "hutch runs a command in a rootless sandbox that has the project, the hosts you allow, and nothing "
      "else.\n\nusage: hutch COMMAND [OPTIONS]\n\n");
  std::vector<Strings> rows;
  for (const auto& command : commands) {
    if (!command.help.empty()) rows.push_back({std::string(command.name), std::string(command.help)});
  }
  print_table(rows, "  ");
  print("\n`hutch COMMAND --help` lists a command's options.\n");
  return 0;
}

Command find_command(const std::string& name) {
  Strings names;
  for (auto& command : all_commands()) {
    if (command.name == name) return std::move(command);
    names.emplace_back(command.name);
  }
  throw sys::Error("unknown command '" + name + "'; did you mean " + sys::nearest(name, names) +
                   "? To sandbox a program: hutch run -- " + sys::shell_word(name));
}

int dispatch(std::span<char*> words) {
  if (words.empty()) throw sys::Error("no command given; try `hutch run`, or `hutch --help`");
  const std::string name = words[0];
  if (name == "--help" || name == "-h" || name == "help") return print_help(all_commands());
  if (name == "--version") {
    print("hutch " HUTCH_VERSION "\n");
    return 0;
  }
  const Command command = find_command(name);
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
  ::_exit(hutch::cli::dispatch(std::span(argv, argc).subspan(argc > 0 ? 1 : 0)));
} catch (const std::exception& error) {
  hutch::sys::tell(error.what());
  return hutch::protocol::status_refused;
}
