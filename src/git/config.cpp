#include "git/config.h"

#include <fnmatch.h>

#include <algorithm>
#include <utility>

#include "sys/glob.h"

namespace hutch::git {
namespace {

class ConfigParser {
 public:
  explicit ConfigParser(std::string_view text) : size_(text.size()), rest_(sys::without_byte_order_mark(text)) {}

  std::vector<Config::Item> parse() {
    std::vector<Config::Item> items;
    std::string section;
    Config::Item item;
    while (skip(" \t\r\n"), !rest_.empty()) {
      if (rest_[0] == '[') {
        item.header = offset();
        section = read_section();
        item.header_end = offset();
      } else if (std::isalpha(static_cast<unsigned char>(rest_[0])) != 0) {
        item.begin = offset();
        item.key = sys::format("{}.{}", section, sys::lowercase(take_until("= \t\r\n#;")));
        skip(" \t");
        item.value = rest_.starts_with('=') ? read_value() : "true";
        item.end = offset();
        items.push_back(item);
      } else {
        take_until("\n");
      }
    }
    return items;
  }

 private:
  [[nodiscard]] size_t offset() const { return size_ - rest_.size(); }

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

  size_t size_;
  std::string_view rest_;
};

std::string in_quotes(std::string_view text) {
  std::string result = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\' || c == '\n') result += '\\';
    result += c == '\n' ? 'n' : c;
  }
  return result + '"';
}

}  // namespace

std::vector<Config::Item> parse_config(std::string_view text) { return ConfigParser(text).parse(); }

std::vector<Config::Item> items_of(const std::vector<std::pair<std::string, std::string>>& settings) {
  std::vector<Config::Item> items;
  items.reserve(settings.size());
  for (const auto& [key, value] : settings) items.push_back({.key = key, .value = value});
  return items;
}

Strings remote_urls_in(const std::vector<Config::Item>& items) {
  Strings urls;
  for (const auto& item : items) {
    if (item.key.starts_with("remote.") && item.key.ends_with(".url")) urls.push_back(item.value);
  }
  return urls;
}

KeyParts::KeyParts(std::string_view key) : section(key.substr(0, key.find('.'))), name(key.substr(key.rfind('.') + 1)) {
  if (key.find('.') != key.rfind('.')) subsection = key.substr(section.size() + 1, key.rfind('.') - section.size() - 1);
}

std::string config_text(const std::vector<Config::Item>& items) {
  std::string text;
  std::string open;
  for (const auto& item : items) {
    const KeyParts key(item.key);
    const std::string header =
        sys::format("[{}{}]\n", key.section, key.subsection ? " " + in_quotes(*key.subsection) : "");
    if (std::exchange(open, header) != header) text += header;
    const bool is_bare = item.value.find_first_of(" \t\r\n\"\\#;") == std::string::npos;
    text += sys::format("\t{} = {}\n", key.name, is_bare ? item.value : in_quotes(item.value));
  }
  return text;
}

void Config::read_user_files() {
  for (const auto& file : user_.files) read(file);
}

void Config::read_repository_files() {
  read(git_directory_ / "config");
  read(git_directory_ / "config.worktree");
}

std::vector<Config::Item> Config::items_in(const std::string& file) const {
  if (user_.parsed != nullptr && user_.parsed->contains(file)) return user_.parsed->at(file);
  std::vector<Item> found = user_.parse(file, files_.read(file, 16 * sys::mebibyte).value_or(""));
  if (user_.parsed != nullptr) user_.parsed->emplace(file, found);
  return found;
}

void Config::read(const std::string& file, int depth, const Strings& conditions) {
  constexpr int max_depth = 10;  // As in git.
  constexpr size_t max_includes = 200;
  for (auto& item : items_in(file)) {
    item.file = file;
    item.conditions = conditions;
    const bool is_include =
        item.key == "include.path" || (item.key.starts_with("includeif.") && item.key.ends_with(".path"));
    if (!is_include) {
      items.push_back(std::move(item));
    } else if (includes.size() < max_includes) {
      const std::string path = includes.emplace_back(item).value = path_of(item, sys::parent_path(file));
      const std::string condition = KeyParts(item.key).subsection.value_or("");
      const bool is_for_git = condition.starts_with("onbranch:") || condition.starts_with("hasconfig:");
      if (is_for_git) item.conditions.push_back(condition);
      if (depth < max_depth && (is_for_git || applies(item))) read(path, depth + 1, item.conditions);
    }
  }
}

bool Config::applies(const Item& include) const {
  if (include.key == "include.path") return true;
  const std::string condition = include.key.substr(10, std::max<size_t>(include.key.size(), 15) - 15);
  const std::string kind = condition.substr(0, condition.find(':') + 1);
  if (git_directory_.empty() || !sys::is_one_of(kind, {"gitdir:", "gitdir/i:", "worktree:", "worktree/i:"}))
    return false;
  const sys::Path subject = kind.starts_with("gitdir") ? git_directory_ : work_tree();
  std::string pattern = condition.substr(condition.find(':') + 1);
  if (pattern.ends_with('/')) pattern += "**";
  if (pattern.starts_with("~/") || pattern.starts_with("./")) {
    const std::string start = pattern[0] == '~' ? user_.home.text() : sys::parent_path(include.file);
    pattern = sys::escape_glob(files_.resolve(start).path) + pattern.substr(1);
  }
  if (!pattern.starts_with('/')) pattern = "**/" + pattern;
  // To git, a work tree is not within itself.
  if (pattern.ends_with("/**") && kind.starts_with("worktree")) pattern += "/*";
  return !subject.empty() && sys::matches_glob(pattern, subject, kind.ends_with("/i:") ? FNM_CASEFOLD : 0);
}

sys::Path Config::work_tree() const {
  if (git_directory_.name() == ".git") return git_directory_.parent();
  if (const auto pointer = files_.read(git_directory_ / "gitdir", 8192))
    return files_.resolve(sys::parent_path(sys::join_path(git_directory_, sys::trim(*pointer)))).path;
  Config own(files_, user_, {});
  own.read(git_directory_ / "config");
  const Item* named = own.find("core.worktree");
  return named != nullptr ? files_.resolve(sys::join_path(git_directory_, named->value)).path : sys::Path();
}

bool Config::holds(const Item& item) const {
  constexpr std::string_view by_url = "hasconfig:remote.*.url:";
  return std::ranges::all_of(item.conditions, [&](std::string_view condition) {
    return condition.starts_with(by_url) && std::ranges::any_of(remote_urls, [&](const std::string& url) {
             return sys::matches_glob(condition.substr(by_url.size()), url);
           });
  });
}

const Config::Item* Config::find(std::string_view key) const {
  for (auto item = items.rbegin(); item != items.rend(); ++item) {
    if (item->key == key && holds(*item)) return &*item;
  }
  return nullptr;
}

std::string Config::path_of(const Item& item, std::string_view relative_to) const {
  constexpr std::string_view optional = ":(optional)";
  const std::string path = item.value.substr(item.value.starts_with(optional) ? optional.size() : 0);
  return path.starts_with("~/") ? user_.home.text() + path.substr(1) : sys::join_path(relative_to, path);
}

}  // namespace hutch::git
