#include "config/project_profile.h"

#include <algorithm>

#include "config/policy.h"
#include "config/toml.h"
#include "plan/state_paths.h"
#include "sys/error.h"
#include "sys/files.h"
#include "sys/format.h"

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

// In each of these, the first text that reads as it should is taken.
Strings ways_to_extend(const std::string& text, const toml::array& list, const std::string& item,
                       const std::string& line_end) {
  if (list.empty()) return {inserted(text, offset_of(text, list.source().begin) + 1, item)};
  const size_t after = offset_of(text, list.back().source().end);
  Strings ways;
  if (list.back().source().end.line != list.source().end.line) {
    const std::string longer =
        inserted(text, offset_of(text, {list.source().end.line, 1}), sys::format("  {},{}", item, line_end));
    ways = {longer, inserted(longer, after, ",")};
  }
  ways.push_back(inserted(text, after, ", " + item));
  return ways;
}

Strings ways_to_add(const std::string& text, const toml::table& top, const std::string& key, const std::string& item,
                    const std::string& line_end) {
  if (const auto* list = top.at_path(key).as_array()) return ways_to_extend(text, *list, item, line_end);
  const std::string section = key.substr(0, key.find('.'));
  const std::string entry = sys::format("{} = [{}]", key.substr(section.size() + 1), item);
  const std::string ended = text.empty() || text.ends_with('\n') ? text : text + line_end;
  const std::string appended = sys::format("{0}{1}[{2}]{1}{3}{1}", ended, line_end, section, entry);
  const auto* table = top[section].as_table();
  if (table == nullptr) return {appended};
  // An inline table, one with a header, one of dotted keys, and one that only its own tables imply.
  const size_t begin = offset_of(text, table->source().begin);
  if (table->is_inline()) return {inserted(text, begin + 1, sys::format(" {}{}", entry, table->empty() ? " " : ","))};
  return {inserted(ended, ended.find('\n', begin) + 1, entry + line_end),
          inserted(text, offset_of(text, {table->source().begin.line, 1}),
                   sys::format("{}.{}{}", section, entry, line_end)),
          appended};
}

std::vector<Setting> settings_in(const ProfileText& profile) {
  std::vector<Setting> settings = parse_profile(profile).settings;
  std::ranges::sort(settings);
  return settings;
}

}  // namespace

sys::Path project_profile_path(const Caller& caller, const sys::Path& project) {
  return caller.profile_directory / "projects" / (plan::encode_as_path(project) + ".toml");
}

std::string with_value(const ProfileText& profile, Key key, const std::string& value) {
  const Setting added{.key = key, .value = value, .origin = Origin::profile(profile.name)};
  std::vector<Setting> wanted = settings_in(profile);
  if (std::ranges::count(wanted, added) > 0) return profile.text;
  wanted.insert(std::ranges::upper_bound(wanted, added), added);
  const std::string& text = profile.text;
  const std::string line_end = text.find("\r\n") == std::string::npos ? "\n" : "\r\n";
  const std::string profile_key(option_for(key).profile_key);
  for (auto& way : ways_to_add(text, parse_toml(text), profile_key, toml_string(value), line_end)) {
    try {
      if (settings_in({profile.name, profile.file, way}) == wanted) return std::move(way);
    } catch (const sys::Error&) {
      continue;
    }
  }
  throw sys::Error(
      sys::format("cannot save {} in {}; add it to {} by hand", sys::shell_word(value), profile.name, profile_key));
}

ProfileEdit::ProfileEdit(const Caller& caller, const sys::Path& project, const plan::Grants& grants) {
  const sys::Path path = project_profile_path(caller, project);
  sys::make_directories(path.parent());
  lock_ = sys::lock_directory(path.parent());
  // It may be a link into the user's dotfiles.
  profile_ = {.name = caller.shown(path), .file = sys::Path(sys::real_path(path).value_or(path))};
  profile_.text = sys::try_lstat(path)
                      ? sys::read_file(path)
                      : sys::format("# The profile of {}. hutch loads it there, unless it is given --no-saved.\n",
                                    sys::printable(caller.shown(project)));
  for (const auto& grant : grants)
    profile_.text = with_value(profile_, key_of(grant), grant.is_path() ? caller.shown(grant.value) : grant.value);
}

std::string ProfileEdit::save() const {
  sys::replace_file(profile_.file, profile_.text);
  return "saved in " + profile_.name;
}

}  // namespace hutch::config
