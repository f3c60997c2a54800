#include "cli/help.h"

#include <algorithm>
#include <array>

#include "plan/grant.h"
#include "sys/format.h"

namespace hutch::cli {
namespace {

struct HelpSection {
  std::string_view title;
  std::string_view names;
};

constexpr std::array<HelpSection, 7> command_sections{{
    {"Every day", "run status diff undo apply grant resume"},
    {"Live sandboxes", "attach ps exec logs stop"},
    {"What a sandbox may reach", "requests refuse revoke why plan profiles request"},
    {"Drafts and checkpoints", "drafts discard rebase fork checkpoint checkpoints"},
    {"Logins and conversations", "login logout confirm export"},
    {"This machine", "doctor audit images gc"},
    {"Platforms", "serve submit jobs"},
}};

constexpr std::array<HelpSection, 9> option_sections{{
    {"The run", "profile name project repo detach timeout report quiet no-saved"},
    {"Review and undo", "draft project-mode undo no-undo undo-size undo-keep hold protect unprotect"},
    {"Files", "ro rw hide unhide program state import no-conversations socket socket-at device"},
    {"Network", "allow deny packages packages-before publish host-port allow-address host-network net-log"},
    {"Credentials and variables", "git-fetch git-push git-sign ssh-key env"},
    {"Asking for more", "ask no-ask ask-key ask-timeout learn"},
    {"Images and containers", "image root images-size containers nested gpu"},
    {"Limits", "memory pids cpus tmp-size"},
    {"Editors and wrappers", "acp clipboard exec-wrapper exec-killer"},
}};

// Each begins with its command's name.
constexpr auto help_examples = std::to_array<std::string_view>({
    "run --allow docs.example -- make test",
    "plan -p claude",
    "profiles claude",
    "status --watch",
    "attach fix",
    "resume fix",
    "ps --json",
    "exec fix -- bash",
    "logs --follow fix",
    "stop fix",
    "grant --save --allow docs.example",
    "revoke --save --allow docs.example",
    "requests fix",
    "refuse fix 1",
    "request --ro ~/datasets --reason 'the tests read them'",
    "why ~/datasets",
    "login claude",
    "logout claude",
    "export claude",
    "confirm https://git.example/shop.git",
    "drafts --json",
    "diff --stat fix",
    "apply fix",
    "rebase fix",
    "discard fix",
    "undo --last",
    "checkpoint fix before-the-rename",
    "checkpoints fix",
    "fork fix another-try",
    "images pull debian:12",
    "doctor claude",
    "audit -p claude",
    "gc --caches",
    "serve --projects ~/projects",
    "submit --nats nats://broker.example -C shop -- make test",
    "jobs --nats nats://broker.example",
});

std::string help_line(std::string start, size_t width, std::string_view help) {
  start.resize(std::max(start.size() + 1, width), ' ');
  return sys::format("{}{}\n", start, help);
}

// Moves the items that the section names out of `items`.
template <class Item>
std::vector<Item> take_section(const HelpSection& section, std::vector<Item>& items, std::string_view Item::* name_of) {
  std::vector<Item> taken;
  for (const auto& name : sys::split(section.names, ' ')) {
    const auto item = std::ranges::find(items, name, name_of);
    if (item == items.end()) continue;
    taken.push_back(*item);
    items.erase(item);
  }
  return taken;
}

std::string command_lines(const std::vector<Command>& commands) {
  std::string text;
  for (const auto& command : commands) {
    if (!command.help.empty()) text += help_line(sys::format("  {}", command.name), 15, command.help);
  }
  return text;
}

std::string spellings_of(const config::Option& option) {
  return option.letter != 0 ? sys::format("-{}, --{}", option.letter, option.flag) : sys::format("--{}", option.flag);
}

std::string option_lines(const std::vector<config::Option>& options) {
  std::string text;
  for (const auto& option : options) {
    const std::string_view indent = option.letter != 0 ? "  " : "      ";
    text += help_line(sys::format("{}{} {}", indent, spellings_of(option), option.value_name), 35, option.help);
  }
  return text;
}

// Only their names, on a line for each topic.
std::string option_names(const std::vector<config::Option>& options) {
  std::string text;
  for (const auto& group : by_topic(options)) {
    std::string names;
    for (const auto& option : group.options) names += sys::format(" {} ", spellings_of(option));
    text += help_line(sys::format("  {}:", group.title), 29, names);
  }
  return text;
}

// Of run's options, another command explains only those with which it changes a live sandbox.
bool is_explained_by(const Command& command, const config::Option& option) {
  if (option.key == config::Key::none || command.name == "request") return true;
  if (command.name == "grant") return plan::Grant::of_any(option.flag, "").has_value();
  const auto grant = plan::Grant::of(option.flag, "");
  return command.name == "revoke" && grant && !grant->is_path();
}

std::string options_text(const Command& command) {
  std::string text;
  if (command.name == "run") {
    for (const auto& group : by_topic(options_of(command)))
      text += sys::format("\n{}:\n{}", group.title, option_lines(group.options));
    return text;
  }
  std::vector<config::Option> explained;
  std::vector<config::Option> of_run;
  for (const auto& option : options_of(command))
    (is_explained_by(command, option) ? explained : of_run).push_back(option);
  text = "\n" + option_lines(explained);
  if (of_run.empty()) return text;
  const std::string_view intro =
      sys::is_one_of(command.name, {"grant", "revoke"})
          ? "With --save, it also takes these options, unless they are for a single run, as --name is."
          : "It also takes these options.";
  return sys::format("{}\n{} `hutch run --help` explains them.\n{}", text, intro, option_names(of_run));
}

}  // namespace

std::vector<OptionGroup> by_topic(std::vector<config::Option> options) {
  std::vector<OptionGroup> groups;
  groups.reserve(option_sections.size() + 1);
  for (const auto& section : option_sections)
    groups.push_back({section.title, take_section(section, options, &config::Option::flag)});
  groups.push_back({"Other", std::move(options)});
  std::erase_if(groups, [](const OptionGroup& group) { return group.options.empty(); });
  return groups;
}

std::string overview_of(const std::vector<Command>& commands) {
  std::vector<Command> left = commands;
  std::string sections;
  for (const auto& section : command_sections)
    sections += sys::format("\n{}:\n{}", section.title, command_lines(take_section(section, left, &Command::name)));
  if (const std::string others = command_lines(left); !others.empty()) sections += "\nOther:\n" + others;
  return sys::format(
      "hutch runs a command in a rootless sandbox that has the project, the hosts you allow, and nothing else.\n\n"
      "usage: hutch [OPTIONS] AGENT [ARGS...]    run an agent, as in `hutch claude`, with the options of `run`\n"
      "       hutch COMMAND [OPTIONS]\n"
      "       hutch --version\n"
      "{}\n`hutch COMMAND --help` has a command's options, and an example.\n",
      sections);
}

std::string usage_of(const Command& command) {
  std::string text = sys::format("usage: hutch {} [OPTIONS] {}\n\n{}\n", command.name, command.operands, command.help);
  for (const auto& example : help_examples) {
    if (example.substr(0, example.find(' ')) == command.name) text += sys::format("\nexample: hutch {}\n", example);
  }
  return text + options_text(command);
}

std::string suggestion_for(const std::string& word, const Strings& known) {
  const std::string nearest = sys::nearest(word, known);
  const bool is_risky = sys::is_one_of(
      nearest, {"apply",          "confirm",        "discard",       "gc",          "logout",    "stop",
                "undo",           "--all-projects", "--checkpoints", "--force",     "--forget",  "--git-push",
                "--host-network", "--images",       "--markers",     "--nested",    "--no-undo", "--root",
                "--rw",           "--state",        "--unhide",      "--unprotect", "--yes"});
  const bool is_abbreviation = word.size() > 4 && nearest.starts_with(word);
  return is_risky && !is_abbreviation ? "." : sys::format("; did you mean {}?", nearest);
}

}  // namespace hutch::cli
