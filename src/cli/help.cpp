#include "cli/help.h"

#include <algorithm>
#include <span>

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
    {"The run", "profile name project repo timeout report"},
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

using HelpRows = std::vector<std::pair<std::string_view, std::string>>;  // A name, and its line.

std::string help_line(std::string start, size_t width, std::string_view help) {
  start.resize(std::max(start.size() + 1, width), ' ');
  return sys::format("{}{}\n", start, help);
}

// Moves the rows that the sections name out of `rows`.
std::string take_sections(std::span<const HelpSection> sections, HelpRows& rows) {
  std::string text;
  for (const auto& section : sections) {
    std::string lines;
    for (const auto& name : sys::split(section.names, ' ')) {
      const auto row = std::ranges::find(rows, name, &HelpRows::value_type::first);
      if (row == rows.end()) continue;
      lines += row->second;
      rows.erase(row);
    }
    if (!lines.empty()) text += sys::format("\n{}:\n{}", section.title, lines);
  }
  return text;
}

std::string lines_of(const HelpRows& rows) {
  std::string text;
  for (const auto& [name, line] : rows) text += line;
  return text.empty() ? "" : "\n" + text;
}

}  // namespace

std::string overview_of(const std::vector<Command>& commands) {
  HelpRows rows;
  for (const auto& command : commands) {
    if (command.help.empty()) continue;
    rows.emplace_back(command.name, help_line(sys::format("  {}", command.name), 15, command.help));
  }
  const std::string sections = take_sections(command_sections, rows);
  return sys::format(
      "hutch runs a command in a rootless sandbox that has the project, the hosts you allow, and nothing else.\n\n"
      "usage: hutch [OPTIONS OF run] AGENT [ARGS...]    such as: hutch claude\n"
      "       hutch COMMAND [OPTIONS]\n"
      "{}{}\n`hutch COMMAND --help` has a command's options, and an example.\n",
      sections, lines_of(rows));
}

std::string usage_of(const Command& command) {
  HelpRows rows;
  for (const auto& option : options_of(command)) {
    const std::string letter = option.letter != 0 ? sys::format("-{},", option.letter) : "   ";
    rows.emplace_back(option.flag,
                      help_line(sys::format("  {} --{} {}", letter, option.flag, option.value_name), 35, option.help));
  }
  const bool has_runs_options = std::ranges::count(rows, "tmp-size", &HelpRows::value_type::first) > 0;
  const std::string sections = has_runs_options ? take_sections(option_sections, rows) : "";
  std::string text = sys::format("usage: hutch {} [OPTIONS] {}\n\n{}\n", command.name, command.operands, command.help);
  for (const auto& example : help_examples) {
    if (example.substr(0, example.find(' ')) == command.name) text += sys::format("\nexample: hutch {}\n", example);
  }
  return text + lines_of(rows) + sections;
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
