#include "reader/edits.h"

#include <algorithm>
#include <boost/json/serialize.hpp>
#include <map>
#include <set>

#include "plan/json.h"
#include "settings/servers.h"
#include "settings/shapes.h"

namespace hutch::reader {
namespace {

using settings::Document;
using settings::Format;

// What a table says under the keys that can start a program, lead elsewhere or loosen a rule.
void collect_powers(const Document& value, const std::string& path, std::set<std::string>& found) {
  if (!value.is_object()) return;
  for (const auto& entry : value.get_object()) {
    const std::string key = sys::lowercase(entry.key());
    const auto is_in_key = [&](const char* word) { return key.find(word) != std::string::npos; };
    const bool has_power = std::ranges::any_of(
        std::array{"hook", "command", "helper", "env", "permission", "allow", "approval", "sandbox", "server", "mcp",
                   "plugin", "notify", "url", "provider", "shell", "exec", "tools", "editor"},
        is_in_key);
    // A key that is a path says nothing by its words.
    if (has_power && !key.starts_with('/')) {
      found.insert(path + key + "=" + boost::json::serialize(entry.value()));
    } else {
      collect_powers(entry.value(), path + key + "/", found);
    }
  }
}

// The items that hutch has added or masked stay as the user has them.
void carry_items(const boost::json::array& given, const boost::json::array& edited, boost::json::array& original) {
  const auto texts_of = [](const boost::json::array& items) {
    std::set<std::string> texts;
    for (const auto& item : items) texts.insert(boost::json::serialize(item));
    return texts;
  };
  const auto before = texts_of(given);
  const auto after = texts_of(edited);
  boost::json::array items;
  for (const auto& item : original) {
    if (const auto text = boost::json::serialize(item); after.contains(text) || !before.contains(text))
      items.push_back(item);
  }
  for (const auto& item : edited) {
    if (!before.contains(boost::json::serialize(item))) items.push_back(item);
  }
  original = std::move(items);
}

void carry_value(const Document& given, const Document& edited, Document& original) {
  if (given == original || given.kind() != edited.kind() || !edited.is_structured()) {
    original = edited;
  } else if (edited.is_array()) {
    carry_items(given.get_array(), edited.get_array(),
                original.is_array() ? original.get_array() : original.emplace_array());
  } else {
    boost::json::object table;
    for (const auto& entry : original.is_object() ? original.get_object() : original.emplace_object()) {
      if (edited.get_object().contains(entry.key()) || !given.get_object().contains(entry.key())) table.insert(entry);
    }
    for (const auto& entry : edited.get_object()) {
      const Document before = settings::value_at(given, {entry.key()});
      if (before != entry.value()) carry_value(before, entry.value(), table[entry.key()]);
    }
    original = std::move(table);
  }
}

Strings whole_lines(std::string_view text) {
  Strings lines;
  for (size_t at = 0; at < text.size(); at += lines.back().size())
    lines.emplace_back(text.substr(at, settings::end_of_line(text, at) - at));
  return lines;
}

// A mask keeps the lines of its file.
std::optional<std::string> carry_lines(const std::string& original, const std::string& given,
                                       const std::string& edited) {
  const Strings real = whole_lines(original);
  const Strings shown = whole_lines(given);
  if (real.size() != shown.size()) return std::nullopt;
  std::multimap<std::string, std::string> masked;
  for (size_t i = 0; i < real.size(); ++i) {
    if (real[i] != shown[i]) masked.emplace(shown[i], real[i]);
  }
  std::string text;
  for (const auto& line : whole_lines(edited)) {
    const auto known = masked.lower_bound(line);
    text += known != masked.end() && known->first == line ? masked.extract(known).mapped() : line;
  }
  return text;
}

// As the agents write it, so that a diff shows only what has changed.
std::string indented(const Document& value, const std::string& line_start) {
  const std::string inner = line_start + "  ";
  Strings parts;
  if (value.is_array()) {
    for (const auto& item : value.get_array()) parts.push_back(inner + indented(item, inner));
  } else if (value.is_object()) {
    for (const auto& entry : value.get_object()) {
      parts.push_back(
          sys::format("{}{}: {}", inner, boost::json::serialize(entry.key()), indented(entry.value(), inner)));
    }
  }
  if (parts.empty()) return std::string(sys::trim(plan::json_line(value)));
  return (value.is_array() ? "[" : "{") + sys::join(parts, ",") + line_start + (value.is_array() ? "]" : "}");
}

std::optional<std::string> carry_keys(Format format, const std::string& original, const std::string& given,
                                      const std::string& edited) {
  const auto before = settings::parse_document(given, format);
  const auto after = settings::parse_document(edited, format);
  const auto real = settings::parse_document(original, format);
  if (!before || !after || !real || !after->is_object()) return std::nullopt;
  Document result = *real;
  carry_value(*before, *after, result);
  if (result == *real) return original;
  return format == Format::json ? indented(result, "\n") + "\n" : settings::document_text(result, format);
}

}  // namespace

bool differ_in_power(const std::string& name, const std::string& one, const std::string& other) {
  const Format format = settings::format_of(name);
  const auto first = is_structured(format) && one != other ? settings::parse_document(one, format) : std::nullopt;
  const auto second = first ? settings::parse_document(other, format) : std::nullopt;
  if (!first || !second) return one != other;
  std::array<std::set<std::string>, 2> powers;
  collect_powers(*first, "", powers[0]);
  collect_powers(*second, "", powers[1]);
  return powers[0] != powers[1];
}

bool differ_in_servers(const std::string& name, const std::string& one, const std::string& other) {
  const auto commands_in = [&](const std::string& text) {
    std::set<Strings> commands;
    const auto document = settings::parse_document(text, settings::format_of(name));
    for (const auto& server : document ? settings::find_servers(*document) : std::vector<settings::McpServer>{})
      commands.insert(server.command);
    return commands;
  };
  return one != other && commands_in(one) != commands_in(other);
}

std::optional<std::string> merge_settings(Format format, const std::string& copy, const std::string& before,
                                          const std::string& after) {
  auto own = settings::parse_document(copy, format);
  const auto old = settings::parse_document(before, format);
  const auto now = settings::parse_document(after, format);
  if (!own || !old || !now) return std::nullopt;
  settings::carry_changes(*old, *now, *own);
  return settings::document_text(*own, format);
}

std::optional<std::string> carry_edits(Format format, const std::string& original, const std::string& given,
                                       const std::string& edited) {
  auto result = given == original       ? edited
                : is_structured(format) ? carry_keys(format, original, given, edited)
                                        : carry_lines(original, given, edited);
  const auto is_new_in = [&](std::string_view stand_in) {
    return settings::holds(*result, stand_in) && !settings::holds(original, stand_in);
  };
  return result && (is_new_in(settings::mask) || is_new_in(plan::secret_stand_in)) ? std::nullopt : result;
}

}  // namespace hutch::reader
