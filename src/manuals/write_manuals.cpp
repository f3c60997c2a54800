// usage: write_manuals SOURCE_DIRECTORY
//
// Writes the shell completions, the manual's options.md, and the man pages' sources with their tables of options
// filled in, to the current directory.

#include <sys/stat.h>

#include <algorithm>

#include "bwrap/translate.h"
#include "cli/commands.h"
#include "cli/help.h"
#include "completions.h"
#include "sys/error.h"
#include "sys/files.h"

namespace hutch::manuals {
namespace {

std::string escaped(std::string_view text) {
  std::string result;
  for (const char c : text) result += c == '*' || c == '_' || c == '`' ? std::string{'\\', c} : std::string(1, c);
  return result;
}

std::string option_list(const std::vector<config::Option>& options, const std::string& indent) {
  std::string text;
  for (const auto& option : options) {
    if (option.flag.empty()) continue;
    text += sys::format("{}{}*--{}* {}", indent, option.letter != 0 ? sys::format("{}{}*, ", "*-", option.letter) : "",
                        option.flag, escaped(option.value_name));
    text += sys::format("\n{}\t{}\n\n", indent, escaped(option.help));
  }
  return text;
}

std::string command_list(const std::vector<cli::Command>& commands) {
  std::string text;
  for (const auto& command : commands) {
    text += sys::format("*hutch {}{}{}\n\t{}\n\n", command.name, command.takes_policy ? "* [POLICY OPTIONS] " : "* ",
                        escaped(command.operands), escaped(command.help));
    text += option_list(command.options, "\t");
  }
  const auto policy = config::policy_options();
  return sys::format("{}# POLICY OPTIONS\n\n{}", text, option_list({policy.begin(), policy.end()}, ""));
}

std::string option_row(const config::Option& option) {
  std::string usage = option.letter != 0 ? sys::format("-{}, ", option.letter) : "";
  usage += sys::format("--{}{}", option.flag, option.value_name.empty() ? "" : " ");
  for (const char c : option.value_name) usage += c == '|' ? "\\|" : std::string(1, c);
  const std::string key = option.profile_key.empty() ? "" : sys::format("`{}` ", option.profile_key);
  return sys::format("| `{}` | {}| {} |\n", usage, key, option.help);
}

std::string options_page(const cli::Command& run) {
  std::string text =
      "<!-- Generated from src/config/options.cpp. -->\n# Options\n\n"
      "These options go after `hutch run`, or before an agent's name. A [profile](profiles.md) sets them by their\n"
      "keys. A path is absolute, starts with `~`, or is relative to the project. Sizes count in powers of 1024.\n";
  std::vector<config::Option> options = cli::options_of(run);
  std::erase_if(options, [](const config::Option& option) { return option.flag == "help"; });
  for (const auto& group : cli::by_topic(options)) {
    text += sys::format("\n## {}\n\n| option | key | meaning |\n| --- | --- | --- |\n", group.title);
    for (const auto& option : group.options) text += option_row(option);
  }
  return text;
}

void write_all_manuals(const std::string& source) {
  std::vector<cli::Command> commands = cli::all_commands();
  std::erase_if(commands, [](const cli::Command& command) { return command.help.empty(); });
  const auto write_page = [&](const std::string& name, const std::string& table) {
    std::string page = sys::read_file(sys::format("{}/{}", source, name));
    constexpr std::string_view marker = "; The table goes here.\n";
    sys::replace_file(name, page.replace(page.find(marker), marker.size(), table), false);
  };
  write_page("hutch.1.scd", command_list(commands));
  write_page("hutch-bwrap.1.scd", sys::format("```\n{}```\n", bwrap::usage("hutch-bwrap")));
  sys::replace_file("options.md", options_page(*std::ranges::find(commands, "run", &cli::Command::name)), false);
  sys::must("let others read options.md", ::chmod, "options.md", 0644);
  sys::replace_file("hutch.bash", bash_completion(commands), false);
  sys::replace_file("_hutch", zsh_completion(commands), false);
  sys::replace_file("hutch.fish", fish_completion(commands), false);
}

}  // namespace
}  // namespace hutch::manuals

int main(int argc, char** argv) try {
  hutch::manuals::write_all_manuals(hutch::Strings(argv, argv + argc).at(1));
} catch (const std::exception& error) {
  hutch::sys::tell(error.what());
  return 1;
}
