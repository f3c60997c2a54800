#include "policy/git_config.h"

#include <fnmatch.h>

#include <algorithm>
#include <ranges>
#include <span>

#include "sys/files.h"
#include "sys/glob.h"
#include "sys/path.h"
#include "sys/process.h"

namespace hutch::policy {
namespace {

class GitConfigParser {
 public:
  explicit GitConfigParser(std::string_view text) : rest_(text.starts_with("\xEF\xBB\xBF") ? text.substr(3) : text) {}

  std::vector<GitConfig::Item> parse() {
    std::vector<GitConfig::Item> items;
    std::string section;
    while (skip(" \t\r\n"), !rest_.empty()) {
      if (rest_[0] == '[') {
        section = read_section();
      } else if (std::isalpha(static_cast<unsigned char>(rest_[0])) != 0) {
        std::string key = section + "." + sys::lowercase(take_until("= \t\r\n#;"));
        skip(" \t");
        items.push_back({.key = std::move(key), .value = rest_.starts_with('=') ? read_value() : "true"});
      } else {
        take_until("\n");
      }
    }
    return items;
  }

 private:
  char next() {
    if (rest_.starts_with("\r\n")) rest_.remove_prefix(1);
    const char c = rest_.empty() ? '\n' : rest_[0];
    rest_.remove_prefix(rest_.empty() ? 0 : 1);
    return c;
  }

  void skip(std::string_view set) { rest_.remove_prefix(std::min(rest_.find_first_not_of(set), rest_.size())); }

  std::string_view take_until(std::string_view set) {
    const std::string_view taken = rest_.substr(0, rest_.find_first_of(set));
    rest_.remove_prefix(taken.size());
    return taken;
  }

  std::string read_section() {
    next();
    std::string section = sys::lowercase(take_until(" \t]\n"));
    skip(" \t");
    if (next() != '"') return section;
    section += '.';
    for (char c = next(); c != '"' && c != '\n'; c = next()) section += c == '\\' ? next() : c;
    next();
    return section;
  }

  std::string read_value() {
    next();
    skip(" \t");
    std::string value;
    size_t significant = 0;  // Trailing space counts only if quoted.
    bool quoted = false;
    for (char c = next(); c != '\n'; c = next()) {
      if (!quoted && (c == '#' || c == ';')) {
        take_until("\n");
        continue;
      }
      if (c == '"') {
        quoted = !quoted;
      } else if (c != '\\') {
        value += c;
      } else if (const char escaped = next(); escaped != '\n') {
        const size_t known = std::string_view("ntb").find(escaped);
        value += known == std::string_view::npos ? escaped : "\n\t\b"[known];
      }
      if (quoted || (c != ' ' && c != '\t')) significant = value.size();
    }
    return value.substr(0, significant);
  }

  std::string_view rest_;
};

bool matches_components(std::span<const std::string> pattern, std::span<const std::string> path, int flags) {
  if (pattern.empty()) return path.empty();
  if (pattern[0] == "**") {
    return matches_components(pattern.subspan(1), path, flags) ||
           (!path.empty() && matches_components(pattern, path.subspan(1), flags));
  }
  return !path.empty() && ::fnmatch(pattern[0].c_str(), path[0].c_str(), flags) == 0 &&
         matches_components(pattern.subspan(1), path.subspan(1), flags);
}

}  // namespace

std::vector<GitConfig::Item> parse_git_config(std::string_view text) { return GitConfigParser(text).parse(); }

void GitConfig::read_user_files() {
  read(sys::get_env("GIT_CONFIG_SYSTEM").value_or("/etc/gitconfig"));
  if (const auto only = sys::get_env("GIT_CONFIG_GLOBAL")) {
    read(sys::join_path(caller_.directory, *only));
  } else {
    read(sys::join_path(caller_.config_home, "git/config"));
    read(sys::join_path(caller_.home, ".gitconfig"));
  }
}

void GitConfig::read(const std::string& file, int depth) {
  constexpr int max_depth = 10;  // As in git.
  constexpr size_t max_includes = 200;
  for (auto& item : parse_git_config(sys::try_read_file(file, 16 * sys::mebibyte).value_or(""))) {
    item.file = file;
    const bool is_include =
        item.key == "include.path" || (item.key.starts_with("includeif.") && item.key.ends_with(".path"));
    if (!is_include) {
      items.push_back(std::move(item));
    } else if (included.size() < max_includes) {
      const std::string path = included.emplace_back(path_of(item, sys::parent_path(file)));
      if (depth < max_depth && applies(item)) read(path, depth + 1);
    }
  }
}

bool GitConfig::applies(const Item& include) const {
  if (include.key == "include.path") return true;
  const std::string condition = include.key.substr(10, include.key.size() - 15);
  const bool ignore_case = condition.starts_with("gitdir/i:");
  if (git_directory_.empty() || (!ignore_case && !condition.starts_with("gitdir:"))) return false;
  std::string pattern = condition.substr(condition.find(':') + 1);
  if (pattern.ends_with('/')) pattern += "**";
  if (pattern.starts_with("~/") || pattern.starts_with("./")) {
    const std::string start = pattern[0] == '~' ? caller_.home : sys::parent_path(include.file);
    pattern = sys::escape_glob(sys::real_path(start).value_or(start)) + pattern.substr(1);
  }
  if (!pattern.starts_with('/')) pattern = "**/" + pattern;
  return matches_components(sys::split(pattern, '/'), sys::split(git_directory_, '/'), ignore_case ? FNM_CASEFOLD : 0);
}

const GitConfig::Item* GitConfig::find(std::string_view key) const {
  for (auto item = items.rbegin(); item != items.rend(); ++item) {
    if (item->key == key) return &*item;
  }
  return nullptr;
}

std::string GitConfig::path_of(const Item& item, const std::string& relative_to) const {
  return item.value.starts_with("~/") ? caller_.home + item.value.substr(1) : sys::join_path(relative_to, item.value);
}

}  // namespace hutch::policy
