#include "completions.h"

#include "config/profile.h"

namespace hutch::manuals {
namespace {

using config::Option;

// A shell pipeline that lists the names which a command takes, if it takes one.
std::string names_for(const cli::Command& command) {
  const std::string first_column = " 2>/dev/null | tail -n +2 | cut -d\" \" -f1";
  if (sys::contains({"exec", "logs", "stop"}, command.name)) return "hutch ps" + first_column;
  if (command.name == "apply") return "hutch drafts" + first_column;
  if (sys::contains({"undo", "checkpoint", "checkpoints", "fork"}, command.name))
    return "hutch checkpoints" + first_column;
  if (sys::contains({"diff", "discard"}, command.name))
    return "hutch drafts" + first_column + "; hutch checkpoints" + first_column;
  return command.name == "profiles" ? "hutch profiles" + first_column : "";
}

std::string profile_names() { return names_for({.name = "profiles"}); }

// In single quotes, as all three shells read them.
std::string single_quoted(std::string_view text) {
  std::string result = "'";
  for (const char c : text) result += c == '\'' ? "'\\''" : std::string(1, c);
  return result + "'";
}

}  // namespace

std::string bash_completion(const std::vector<cli::Command>& commands) {
  std::string all;
  std::string cases;
  for (const auto& command : commands) {
    all += sys::format("{} ", command.name);
    cases += sys::format("    {}) words='", command.name);
    for (const auto& option : cli::options_of(command)) cases += sys::format("--{} ", option.flag);
    cases += "'";
    if (!names_for(command).empty())
      cases += sys::format("; [[ $2 == -* ]] || ((COMP_CWORD > 2)) || words=$({})", names_for(command));
    cases += " ;;\n";
  }
  all += sys::join(config::built_in_agents(), " ");
  // Not compgen -W, which would expand a name that holds $(...).
  return sys::format(
      "_hutch() {{\n  local words word\n  case ${{COMP_WORDS[1]}} in\n{}  esac\n  if ((COMP_CWORD == 1)); then\n    "
      "words='{}'\n  elif [[ $3 == -p || $3 == --profile || $3 == --profiles ]]; then\n    words=$({})\n  elif [[ "
      "$words == -* && $2 != -* ]]; then\n    return\n  fi\n  while read -r word; do\n    [[ -z $word || $word != "
      "\"$2\"* ]] || COMPREPLY+=(\"$(printf %q \"$word\")\")\n  done <<<\"${{words// /$'\\n'}}\"\n}}\ncomplete -o "
      "default -F _hutch hutch\n",
      cases, all, profile_names());
}

std::string zsh_completion(const std::vector<cli::Command>& commands) {
  std::string all;
  std::string cases;
  const auto listing = [](const std::string& pipeline) {
    return sys::format("{{compadd -- ${{(f)\"$({})\"}}}}", pipeline);
  };
  for (const auto& command : commands) {
    all += "\n    " + single_quoted(sys::format("{}:{}", command.name, command.help));
    cases += sys::format("  {}) _arguments -S", command.name);
    for (const auto& option : cli::options_of(command)) {
      std::string rest = "[";
      for (const char c : option.help) rest += c == ']' ? "\\]" : std::string(1, c);
      rest += ']';
      if (option.type != Option::Type::boolean)
        rest += ":value:" + (option.flag.starts_with("profile") ? listing(profile_names()) : "_files");
      cases += " \\\n    " + single_quoted(sys::format("*--{}{}", option.flag, rest));
      if (option.letter != 0) cases += " " + single_quoted(std::string("*-") + option.letter + rest);
    }
    if (!names_for(command).empty()) cases += " " + single_quoted("1:name:" + listing(names_for(command)));
    cases += command.ends_in_command ? " '*::command:_normal' ;;\n" : " '*:file:_files' ;;\n";
  }
  for (const auto& agent : config::built_in_agents()) all += sys::format("\n    '{}:run this agent'", agent);
  return sys::format(
      "#compdef hutch\nif ((CURRENT == 2)); then\n  local -a all=({})\n  _describe command all\n  return\nfi\nshift "
      "words\n((CURRENT--))\ncase $words[1] in\n{}esac\n",
      all, cases);
}

std::string fish_completion(const std::vector<cli::Command>& commands) {
  std::string text;
  for (const auto& command : commands) {
    const std::string name(command.name);
    text +=
        sys::format("complete -c hutch -n __fish_use_subcommand -f -a {} -d {}\n", name, single_quoted(command.help));
    const std::string within = sys::format("complete -c hutch -n '__fish_seen_subcommand_from {}'", name);
    if (!names_for(command).empty()) text += sys::format("{} -f -a '({})'\n", within, names_for(command));
    for (const auto& option : cli::options_of(command)) {
      text += sys::format("{} -l {} -d {}", within, option.flag, single_quoted(option.help));
      if (option.letter != 0) text += std::string(" -s ") + option.letter;
      if (option.type != Option::Type::boolean)
        text += option.flag.starts_with("profile") ? sys::format(" -x -a '({})'", profile_names()) : " -r";
      text += "\n";
    }
  }
  for (const auto& agent : config::built_in_agents())
    text += sys::format("complete -c hutch -n __fish_use_subcommand -f -a {} -d 'run this agent'\n", agent);
  return text;
}

}  // namespace hutch::manuals
