#include "sandbox/sudo_options.h"

#include <getopt.h>

#include "sandbox/accounts.h"

namespace hutch::sandbox {
namespace {

struct SudoOptions {
  std::string flags;  // The letter of each.
  std::string user;
  std::string group;
  std::string directory;
  Strings kept{"TERM", "COLORTERM", "LANG", "LANGUAGE", "TZ", "DISPLAY"};
  Strings operands;

  [[nodiscard]] bool has(std::string_view letters) const { return flags.find_first_of(letters) != std::string::npos; }
};

SudoOptions parse_sudo_options(std::span<char*> words) {
  const auto named = [](const char* name, int letter, int argument = no_argument) {
    return option{name, argument, nullptr, letter};
  };
  const std::array table{named("user", 'u', required_argument),
                         named("group", 'g', required_argument),
                         named("chdir", 'D', required_argument),
                         named("prompt", 'p', required_argument),
                         named("preserve-env", 'E', optional_argument),
                         named("login", 'i'),
                         named("shell", 's'),
                         named("set-home", 'H'),
                         named("background", 'b'),
                         named("non-interactive", 'n'),
                         named("stdin", 'S'),
                         named("askpass", 'A'),
                         named("reset-timestamp", 'k'),
                         named("remove-timestamp", 'K'),
                         named("validate", 'v'),
                         named("list", 'l'),
                         named("version", 'V'),
                         option{}};
  SudoOptions options;
  const auto next = [&] {
    return ::getopt_long(static_cast<int>(words.size()), words.data(), "+u:g:D:p:EisHbnSAkKvlV", table.data(), nullptr);
  };
  for (int letter = next(); letter != -1; letter = next()) {
    if (letter == '?')
      throw sys::Error("this is hutch's sudo, which takes -u, -g, -D, -E, -H, -i, -s, -b, -n and NAME=VALUE");
    const std::string value = optarg != nullptr ? optarg : "";
    if (letter == 'u') options.user = value.substr(value.starts_with('#') ? 1 : 0);
    if (letter == 'g') options.group = value.substr(value.starts_with('#') ? 1 : 0);
    if (letter == 'D') options.directory = value;
    if (letter == 'E' && optarg != nullptr) {
      for (const auto& name : sys::split(value, ',')) options.kept.push_back(name);
    } else {
      options.flags += static_cast<char>(letter);
    }
  }
  options.operands = {words.begin() + optind, words.end()};
  return options;
}

// As sudo does it for -i and -s: each word stays one, and only variables are expanded.
std::string as_shell_line(const Strings& words) {
  Strings escaped;
  for (const auto& word : words) {
    std::string& text = escaped.emplace_back(word.empty() ? "''" : "");
    for (const char c : word) {
      const bool is_plain = std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || c == '-' || c == '$';
      text += c == '\n' ? "'\n'" : is_plain ? std::string{c} : std::string{'\\', c};
    }
  }
  return sys::join(escaped, " ");
}

// The rest is the sandbox's own, with the target's HOME and USER.
std::map<std::string, std::string> variables_for(const SudoOptions& options, const Account& caller) {
  std::map<std::string, std::string> variables;
  for (const auto& entry : sys::whole_environment()) {
    const std::string name = entry.substr(0, entry.find('='));
    const bool is_targets = name == "USER" || name == "LOGNAME" || (name == "HOME" && options.has("Hi"));
    if (name != entry &&
        (sys::contains(options.kept, name) || name.starts_with("LC_") || (options.has("E") && !is_targets)))
      variables[name] = entry.substr(name.size() + 1);
  }
  variables["SUDO_USER"] = caller.name;
  variables["SUDO_UID"] = std::to_string(::getuid());
  variables["SUDO_GID"] = std::to_string(::getgid());
  return variables;
}

}  // namespace

SudoRequest read_sudo_options(std::span<char*> words) {
  const SudoOptions options = parse_sudo_options(words);
  const Account caller = find_account(std::to_string(::getuid())).value();
  const std::string user = !options.user.empty() ? options.user : options.group.empty() ? "root" : caller.name;
  const auto target = find_account(user);
  if (!target) throw sys::Error("unknown user " + user);
  SudoRequest request{.is_background = options.has("b")};
  ipc::Spawn& command = request.command;
  command.user = options.group.empty() ? user : user + ":" + options.group;
  command.directory = options.directory.empty() && options.has("i") ? target->home : options.directory;

  auto variables = variables_for(options, caller);
  auto word = options.operands.begin();
  for (; word != options.operands.end() && word->find('=') < word->find('/') && !word->starts_with('='); ++word)
    variables[word->substr(0, word->find('='))] = word->substr(word->find('=') + 1);
  Strings& arguments = command.arguments = {word, options.operands.end()};
  variables["SUDO_COMMAND"] = sys::join(arguments, " ").substr(0, 4096);
  for (const auto& [name, value] : variables) command.environment.push_back(sys::format("{}={}", name, value));

  if (options.has("vlV")) {
    // Whoever may run this may run anything.
    arguments = {"/bin/sh", "-c",
                 options.has("V")   ? "echo \"hutch's sudo\""
                 : options.has("l") ? "echo '(ALL : ALL) NOPASSWD: ALL'"
                                    : ":"};
  } else if (options.has("is")) {
    arguments = arguments.empty() ? Strings() : Strings{"-c", as_shell_line(arguments)};
    if (options.has("i")) arguments.insert(arguments.begin(), "-l");
    arguments.insert(arguments.begin(),
                     options.has("i") ? target->shell : sys::get_env("SHELL").value_or(caller.shell));
  } else if (arguments.empty() && !options.has("kK")) {
    throw sys::Error("name a command, or add -i for a shell");
  }
  return request;
}

}  // namespace hutch::sandbox
