#include "config/profile_edit.h"

#include <algorithm>

#include "config/toml.h"
#include "sys/error.h"
#include "sys/format.h"

// TOML has many spellings for one thing, so each edit is tried in several ways. The first that reads as it should is
// taken.
namespace hutch::config {
namespace {

// toml++ counts lines, and characters in them, from 1.
size_t offset_of(const std::string& text, const toml::source_position& position) {
  size_t at = text.size() - sys::without_byte_order_mark(text).size();
  for (size_t line = 1; line < position.line; ++line) at = text.find('\n', at) + 1;
  for (size_t column = 1; column < position.column && at < text.size(); ++column) {
    do ++at;
    while (at < text.size() && (text[at] & 0xC0) == 0x80);
  }
  return at;
}

std::string inserted(std::string text, size_t at, const std::string& more) {
  return text.insert(std::min(at, text.size()), more);
}

// With its line, if nothing else is left there.
std::string cut_out(std::string text, size_t begin, size_t end) {
  text.erase(begin, end - begin);
  const size_t line = begin == 0 ? 0 : text.rfind('\n', begin - 1) + 1;
  const size_t next = std::min(text.find_first_not_of(" \t\r", line), text.size());
  return next == text.size() || text[next] == '\n' ? text.erase(line, next + 1 - line) : text;
}

std::string line_end_of(const std::string& text) { return text.find("\r\n") == std::string::npos ? "\n" : "\r\n"; }

// Where a setting is written.
struct KeyPlace {
  explicit KeyPlace(const Setting& setting) {
    const std::string key(setting.key == Key::profile ? "include" : option_for(setting.key).profile_key);
    const size_t dot = key.find('.');
    section = !setting.entry.empty() ? key : dot == std::string::npos ? "" : key.substr(0, dot);
    name = !setting.entry.empty() ? setting.entry : key.substr(dot + 1);
    if (!setting.server.empty()) section = "mcp." + setting.server + (section.empty() ? "" : ".") + section;
  }

  [[nodiscard]] const toml::node* find_in(const toml::table& top) const {
    const toml::table* table = section.empty() ? &top : top.at_path(section).as_table();
    return table == nullptr ? nullptr : table->get(name);
  }

  [[nodiscard]] std::string spelled_name() const {
    const auto is_bare = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
    return std::ranges::all_of(name, is_bare) ? name : toml_string(name);
  }

  std::string section;
  std::string name;
};

Strings ways_to_extend(const std::string& text, const toml::array& list, const std::string& item) {
  if (list.empty()) return {inserted(text, offset_of(text, list.source().begin) + 1, item)};
  const size_t after = offset_of(text, list.back().source().end);
  Strings ways;
  if (list.back().source().end.line != list.source().end.line) {
    const std::string longer =
        inserted(text, offset_of(text, {list.source().end.line, 1}), sys::format("  {},{}", item, line_end_of(text)));
    ways = {longer, inserted(longer, after, ",")};
  }
  ways.push_back(inserted(text, after, ", " + item));
  return ways;
}

// `entry` is "NAME = VALUE".
Strings ways_to_enter(const std::string& text, const toml::table& top, const std::string& section,
                      const std::string& entry) {
  const std::string line_end = line_end_of(text);
  const std::string ended = text.empty() || text.ends_with('\n') ? text : text + line_end;
  if (section.empty()) {
    size_t at = offset_of(ended, {1, 1});
    while (at < ended.size() && ended[at] == '#') at = ended.find('\n', at) + 1;
    return {inserted(ended, at, entry + line_end)};
  }
  Strings ways;
  // An inline table, one with a header, one of dotted keys, and one that only its own tables imply.
  if (const auto* table = top.at_path(section).as_table()) {
    const size_t begin = offset_of(text, table->source().begin);
    if (table->is_inline()) return {inserted(text, begin + 1, sys::format(" {}{}", entry, table->empty() ? " " : ","))};
    ways = {inserted(ended, ended.find('\n', begin) + 1, entry + line_end),
            inserted(text, offset_of(text, {table->source().begin.line, 1}),
                     sys::format("{}.{}{}", section, entry, line_end))};
  }
  ways.push_back(sys::format("{0}{1}[{2}]{1}{3}{1}", ended, line_end, section, entry));
  if (const size_t dot = section.find('.'); dot != std::string::npos) {
    std::ranges::move(ways_to_enter(text, top, section.substr(0, dot), section.substr(dot + 1) + "." + entry),
                      std::back_inserter(ways));
  }
  return ways;
}

Strings ways_to_set(const std::string& text, const Setting& setting) {
  const toml::table top = parse_toml(text);
  const KeyPlace place(setting);
  const Option::Type type = option_for(setting.key).type;
  const std::string item = type == Option::Type::boolean ? setting.value : toml_string(setting.value);
  const toml::node* node = place.find_in(top);
  if (node == nullptr) {
    return ways_to_enter(
        text, top, place.section,
        sys::format("{} = {}", place.spelled_name(), type == Option::Type::list ? "[" + item + "]" : item));
  }
  if (const auto* list = node->as_array()) return ways_to_extend(text, *list, item);
  return {text.substr(0, offset_of(text, node->source().begin)) + item +
          text.substr(offset_of(text, node->source().end))};
}

// One of a list's items, or of an inline table's entries, goes with the comma after it or else the one before.
Strings ways_to_cut_item(const std::string& text, size_t begin, size_t end) {
  Strings ways;
  if (const size_t next = text.find_first_not_of(" \t\r\n", end); next != std::string::npos && text[next] == ',')
    ways.push_back(cut_out(text, begin, std::min(text.find_first_not_of(' ', next + 1), text.size())));
  if (const size_t last = text.find_last_not_of(" \t", begin - 1); last != std::string::npos && text[last] == ',')
    ways.push_back(cut_out(text, last, end));
  ways.push_back(cut_out(text, begin, end));
  return ways;
}

Strings ways_to_remove(const std::string& text, const Setting& setting) {
  const toml::table top = parse_toml(text);
  const toml::node* node = KeyPlace(setting).find_in(top);
  if (node == nullptr) return {};
  const auto* list = node->as_array();
  if (list == nullptr) {
    const size_t end = offset_of(text, node->source().end);
    const size_t opening = text.find_last_of("{,\n", offset_of(text, node->source().begin));
    if (opening != std::string::npos && text[opening] != '\n') return ways_to_cut_item(text, opening + 1, end);
    return {cut_out(text, offset_of(text, {node->source().begin.line, 1}), end)};
  }
  for (const auto& item : *list) {
    if ((item.is_integer() ? std::to_string(item.ref<int64_t>()) : item.ref<std::string>()) == setting.value)
      return ways_to_cut_item(text, offset_of(text, item.source().begin), offset_of(text, item.source().end));
  }
  return {};
}

std::string first_that_reads_as(const std::vector<Setting>& wanted, Strings ways, const ProfileText& profile,
                                const Setting& changed) {
  for (auto& way : ways) {
    try {
      if (settings_in({profile.name, profile.file, way}) == wanted) return std::move(way);
    } catch (const sys::Error&) {
      continue;
    }
  }
  throw sys::Error(sys::format("cannot change {} in {}; edit the file by hand", KeyPlace(changed).name, profile.name));
}

}  // namespace

std::vector<Setting> settings_in(const ProfileText& profile) {
  Profile parsed = parse_profile(profile);
  for (auto& name : parsed.includes) parsed.settings.push_back({Key::profile, name, Origin::profile(profile.name)});
  std::ranges::sort(parsed.settings);
  return std::move(parsed.settings);
}

std::string with_setting(const ProfileText& profile, Setting setting) {
  setting.origin = Origin::profile(profile.name);
  std::vector<Setting> wanted = settings_in(profile);
  if (std::ranges::count(wanted, setting) > 0) return profile.text;
  if (option_for(setting.key).type != Option::Type::list) {
    std::erase_if(wanted, [&](const Setting& old) {
      return old.key == setting.key && old.entry == setting.entry && old.server == setting.server;
    });
  }
  wanted.insert(std::ranges::upper_bound(wanted, setting), setting);
  return first_that_reads_as(wanted, ways_to_set(profile.text, setting), profile, setting);
}

std::string without_setting(const ProfileText& profile, const Setting& setting) {
  std::vector<Setting> wanted = settings_in(profile);
  const auto found = std::ranges::find(wanted, setting);
  if (found == wanted.end()) return profile.text;
  wanted.erase(found);
  return first_that_reads_as(wanted, ways_to_remove(profile.text, setting), profile, setting);
}

}  // namespace hutch::config
