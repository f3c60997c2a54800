#include "settings/hooks.h"

#include <algorithm>

#include "settings/shapes.h"
#include "sys/path.h"

namespace hutch::settings {
namespace {

void add_hook(std::string_view name, const Document& command, std::vector<Hook>& found,
              const Document& arguments = {}) {
  Strings words;
  for (const auto& word : as_list(command)) words.push_back(as_text(word));
  if (arguments.is_array()) words = {as_text(command)};
  for (const auto& word : as_list(arguments)) words.push_back(as_text(word));
  std::string line = words.empty() ? as_text(command) : sys::shell_words(words);
  if (line.empty()) return;
  found.push_back({.name = std::string(name),
                   .line = std::move(line),
                   .is_guard = name.starts_with("Before") ||
                               sys::is_one_of(name, {"PreToolUse", "PermissionRequest", "UserPromptSubmit"})});
}

class LineSplitter {
 public:
  explicit LineSplitter(const std::string& home) : home_(home) {}

  std::vector<Strings> split(std::string_view line) && {
    char quote = 0;
    for (size_t at = 0; at < line.size(); ++at) {
      const char c = line[at];
      if ((c == '"' || c == '\'') && (quote == 0 || quote == c)) {
        quote = quote == 0 ? c : '\0';
      } else if (c == '\\' && quote != '\'' && at + 1 < line.size()) {
        word_ += line[++at];
      } else if (quote != 0 || std::string_view(" \t\r\n;&|()`<>").find(c) == std::string_view::npos) {
        word_ += c;
      } else {
        end_word(c);
      }
    }
    end_word(';');
    std::erase(commands_, Strings());
    return std::move(commands_);
  }

 private:
  void end_word(char separator) {
    std::string word = std::exchange(word_, {});
    for (const std::string_view prefix : {"~/", "$HOME/", "${HOME}/"}) {
      if (word.starts_with(prefix)) word.replace(0, prefix.size() - 1, home_);
    }
    const bool is_preamble =
        commands_.back().empty() &&
        (word.find('=') < word.find('/') ||
         sys::is_one_of(word, {"if", "then", "elif", "else", "while", "do", "!", "{", "exec", "command", "env"}));
    if (!word.empty() && !std::exchange(is_redirected_, false) && !is_preamble) commands_.back().push_back(word);
    if (separator == '<' || separator == '>') {
      is_redirected_ = true;
    } else if (separator != ' ' && separator != '\t' && !is_redirected_ && !commands_.back().empty()) {
      commands_.emplace_back();
    }
  }

  const std::string& home_;
  std::vector<Strings> commands_{1};
  std::string word_;
  bool is_redirected_ = false;
};

// The pieces that `commands_in` can take: no comments, here-documents or patterns of a `case`.
Strings command_lines_of(std::string_view script) {
  Strings lines;
  std::string document_end;
  for (const auto& whole : sys::split(script, '\n')) {
    std::string_view line = sys::trim(whole);
    if (!document_end.empty() || line.starts_with('#')) {
      if (line == document_end) document_end.clear();
      continue;
    }
    if (const size_t sign = line.find("<<"); sign != std::string_view::npos) {
      const size_t start = std::min(line.find_first_not_of("-'\" ", sign + 2), line.size());
      if (start < line.size() && is_upper(line[start]))
        document_end = line.substr(start, end_of_token(line, start) - start);
    }
    if (line.find(')') < line.find('(')) line.remove_prefix(line.find(')') + 1);
    lines.emplace_back(line);
    // Quotes don't keep a substitution from running.
    if (const size_t inner = line.find("$("); inner != std::string_view::npos)
      lines.emplace_back(line.substr(inner + 2));
  }
  return lines;
}

}  // namespace

std::vector<Hook> find_hooks(const Document& document) {
  std::vector<Hook> found;
  if (value_at(document, {"disableAllHooks"}) == true) return found;
  // A plugin's manifest may hold a whole file of hooks.
  const Document inner = value_at(document, {"hooks", "hooks"});
  for (const auto& event : as_table(inner.is_object() ? inner : value_at(document, {"hooks"}))) {
    for (const auto& group : as_list(event.value())) {
      for (const auto& hook : as_list(value_at(group, {"hooks"})))
        add_hook(event.key(), value_at(hook, {"command"}), found, value_at(hook, {"args"}));
    }
  }
  for (const char* key : {"statusLine", "subagentStatusLine", "fileSuggestion"})
    add_hook(key, value_at(document, {key, "command"}), found);
  add_hook("notify", value_at(document, {"notify"}), found);
  return found;
}

bool restricts(const Document& document) {
  return std::ranges::any_of(find_hooks(document), &Hook::is_guard) ||
         !as_list(value_at(document, {"permissions", "deny"})).empty() ||
         !as_list(value_at(document, {"tools", "exclude"})).empty();
}

std::vector<Strings> commands_in(std::string_view line, const std::string& home) {
  std::vector<Strings> commands = LineSplitter(home).split(line);
  for (size_t i = 0; i < commands.size(); ++i) {
    const Strings words = commands[i];
    const bool is_shell = sys::is_one_of(sys::base_name(words[0]), {"sh", "bash", "dash", "zsh"});
    if (!is_shell || words.size() < 3 || !words[1].starts_with('-') || !words[1].ends_with('c')) continue;
    commands[i].resize(1);
    std::ranges::move(LineSplitter(home).split(words[2]), std::back_inserter(commands));
  }
  return commands;
}

std::vector<Strings> commands_of_script(std::string_view script, const std::string& home) {
  std::vector<Strings> commands;
  for (const auto& line : command_lines_of(script))
    std::ranges::move(commands_in(line, home), std::back_inserter(commands));
  return commands;
}

}  // namespace hutch::settings
