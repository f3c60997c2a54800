#include "settings/dotenv.h"

#include <algorithm>
#include <map>

#include "settings/shapes.h"
#include "settings/values.h"

namespace hutch::settings {
namespace {

// One assignment, which may take several lines, or one other line. The text is `head`, `value` and `tail`.
struct DotenvEntry {
  std::string_view name;  // Empty if it is no assignment.
  std::string_view head;
  std::string_view value;
  std::string_view tail;

  [[nodiscard]] size_t size() const { return head.size() + value.size() + tail.size(); }
  [[nodiscard]] std::string line() const {
    return sys::format("{}{}{}{}", head, value, tail, tail.ends_with('\n') ? "" : "\n");
  }
};

size_t closing_quote(std::string_view text, size_t open) {
  for (size_t at = open + 1; at < text.size(); ++at) {
    if (text[at] == text[open]) return at;
    if (text[at] == '\\' && text[open] == '"') ++at;
  }
  return std::string_view::npos;
}

DotenvEntry first_entry(std::string_view text) {
  const std::string_view line = text.substr(0, end_of_line(text, 0));
  const auto skip_blanks = [&](size_t at) { return std::min(line.find_first_not_of(" \t", at), line.size()); };
  size_t start = skip_blanks(0);
  if (line.substr(start).starts_with("export ")) start = skip_blanks(start + 7);
  size_t end = start;
  while (end < line.size() && (is_token_character(line[end]) || line[end] == '.')) ++end;
  const std::string_view name = line.substr(start, end - start);
  const std::string_view after = line.substr(skip_blanks(end));
  // The last line of some base64 ends in `=` too.
  if (name.empty() || !(is_variable_name(name) || is_wordy(name)) || after.starts_with("==") ||
      !(after.starts_with('=') || after.starts_with(": ")))
    return {.tail = line};

  const size_t open = skip_blanks(skip_blanks(end) + 1);
  const bool is_quoted = open < line.size() && holds("\"'`", line.substr(open, 1));
  if (const size_t close = is_quoted ? closing_quote(text, open) : std::string_view::npos;
      close != std::string_view::npos) {
    const std::string_view tail = text.substr(close, end_of_line(text, close) - close);
    const std::string_view rest = sys::trim(tail.substr(1));
    if (rest.empty() || rest.starts_with('#'))
      return {name, text.substr(0, open + 1), text.substr(open + 1, close - open - 1), tail};
  }
  const size_t comment = std::min({line.find(" #", open - 1), line.find("\t#", open - 1), line.size()});
  const std::string_view value = sys::trim(line.substr(open, comment - std::min(comment, open)));
  return {name, line.substr(0, open), value, line.substr(open + value.size())};
}

std::vector<DotenvEntry> dotenv_entries(std::string_view text) {
  std::vector<DotenvEntry> entries;
  for (text = sys::without_byte_order_mark(text); !text.empty(); text.remove_prefix(entries.back().size()))
    entries.push_back(first_entry(text));
  return entries;
}

// The last of a name wins, as it does in a shell.
std::map<std::string_view, DotenvEntry> by_name(std::string_view text) {
  std::map<std::string_view, DotenvEntry> named;
  for (const auto& entry : dotenv_entries(text)) {
    if (!entry.name.empty()) named[entry.name] = entry;
  }
  return named;
}

std::string masked_value(const DotenvEntry& entry) {
  std::string value = harmless_variable(entry.name, entry.value);
  // Servers refuse to start with a short key.
  constexpr size_t long_key = 32;
  if (value == mask && entry.value.size() >= long_key) (value += '-').resize(long_key, '0');
  return value;
}

// An old secret is often left in a comment.
std::string masked_tail(std::string_view tail) {
  const size_t sign = tail.find('#');
  if (sign == std::string_view::npos) return std::string(tail);
  const size_t start = std::min(tail.find_first_not_of("# \t", sign), tail.size());
  const std::string_view words = tail.substr(start);
  const DotenvEntry old = words.empty() ? DotenvEntry{} : first_entry(words);
  const bool is_assignment = !old.name.empty() && (holds(old.head, "=") || secrecy_of(old.name) == Secrecy::certain);
  return std::string(tail.substr(0, start)) +
         (is_assignment ? sys::format("{}{}{}", old.head, masked_value(old), harmless_words(old.tail))
                        : harmless_words(words));
}

std::vector<DotenvEntry> changed_entries(std::string_view before, std::string_view edited) {
  const auto old = by_name(before);
  const auto now = by_name(edited);
  std::vector<DotenvEntry> changed = dotenv_entries(edited);
  std::erase_if(changed, [&](const DotenvEntry& entry) {
    return entry.name.empty() || now.at(entry.name).head.data() != entry.head.data() ||
           (old.contains(entry.name) && old.at(entry.name).value == entry.value);
  });
  return changed;
}

}  // namespace

Document parse_dotenv(std::string_view text) {
  boost::json::object values;
  for (const auto& [name, entry] : by_name(text)) values[name] = entry.value;
  return values;
}

Filtered masked_dotenv(std::string_view text) {
  Filtered result{.content = std::string(text.substr(0, text.size() - sys::without_byte_order_mark(text).size()))};
  size_t number = 1;
  for (const auto& entry : dotenv_entries(text)) {
    const std::string_view other = sys::trim(entry.tail);
    const bool is_unknown = entry.name.empty() && !other.empty() && !other.starts_with('#');
    const std::string value = entry.name.empty() ? "" : masked_value(entry);
    const std::string tail = is_unknown ? sys::format("# {}\n", mask) : masked_tail(entry.tail);
    if (value != entry.value || tail != entry.tail)
      result.withheld.push_back(value != entry.value ? std::string(entry.name) : sys::format("line {}", number));
    ((*result.content += entry.head) += value) += tail;
    number += 1 + std::ranges::count(entry.value, '\n');
  }
  return result;
}

DotenvEdits judge_dotenv_edits(std::string_view real, std::string_view shown, std::string_view edited) {
  DotenvEdits edits;
  const auto hosts = by_name(real);
  for (const auto& entry : changed_entries(shown, edited)) {
    const auto known = hosts.find(entry.name);
    if (known != hosts.end() && known->second.value == entry.value) continue;
    // Through a reference, the host's programs would copy a secret to a name that is shown.
    if ((known != hosts.end() && !known->second.value.empty()) || holds(entry.value, mask) ||
        entry.value.find_first_of("$`") != std::string_view::npos) {
      edits.refused.emplace_back(entry.name);
    } else {
      edits.added += entry.line();
      edits.added_names.emplace_back(entry.name);
    }
  }
  const auto left = by_name(edited);
  for (const auto& [name, entry] : by_name(shown)) {
    if (!left.contains(name) && hosts.contains(name)) edits.refused.emplace_back(name);
  }
  if (!edits.added.empty() && !real.empty() && !real.ends_with('\n')) edits.added.insert(0, "\n");
  return edits;
}

std::string with_dotenv_edits(std::string now, std::string_view before, std::string_view edited) {
  for (const auto& entry : changed_entries(before, edited))
    (now += now.empty() || now.ends_with('\n') ? "" : "\n") += entry.line();
  return now;
}

}  // namespace hutch::settings
