#include "planner/credentials/ssh_aliases.h"

#include <fnmatch.h>

#include <algorithm>

#include "sys/glob.h"

namespace hutch::planner {
namespace {

// The keyword in lower case, and its arguments.
Strings ssh_config_words(std::string_view line) {
  Strings words(1);
  bool is_quoted = false;
  for (const char c : line) {
    const bool is_before_arguments = words.size() == 1 || (words.size() == 2 && words[1].empty());
    if (c == '"') {
      is_quoted = !is_quoted;
    } else if (!is_quoted && c == '#' && words.back().empty()) {
      break;
    } else if (is_quoted || (c != ' ' && c != '\t' && c != '\r' && (c != '=' || !is_before_arguments))) {
      words.back() += c;
    } else if (!words.back().empty()) {
      words.emplace_back();
    }
  }
  if (words.back().empty()) words.pop_back();
  if (!words.empty()) words[0] = sys::lowercase(words[0]);
  return words;
}

// Not by `ssh -G`, since planning runs no program. So of `Match` it knows only `Match all`.
class AliasReader {
 public:
  AliasReader(const Site& site, std::string alias) : site_(site), alias_(std::move(alias)) {}

  // The first HostName that applies. An Include's relative path starts at `folder`.
  std::optional<std::string> host_name_in(const std::string& file, const Path& folder) {
    constexpr int most_files = 200;
    const Resolved place = site_.files.resolve(file);
    if (++files_ > most_files || !place.is_file() || !site_.is_untouched(place)) return std::nullopt;
    const std::string text = site_.files.read(place.path, sys::mebibyte).value_or("");
    bool applies = true;
    for (const auto& line : sys::split(sys::without_byte_order_mark(text), '\n')) {
      const Strings words = ssh_config_words(line);
      if (words.size() < 2) continue;
      const Strings arguments(words.begin() + 1, words.end());
      if (words[0] == "host") applies = is_named_by(arguments);
      if (words[0] == "match") applies = arguments == Strings{"all"};
      if (applies && words[0] == "hostname") return sys::replace_all(arguments[0], "%h", alias_);
      if (!applies || words[0] != "include") continue;
      if (auto name = host_name_among(arguments, folder)) return name;
    }
    return std::nullopt;
  }

 private:
  [[nodiscard]] bool is_named_by(const Strings& patterns) const {
    bool is_named = false;
    for (const auto& pattern : patterns) {
      const bool excludes = pattern.starts_with('!');
      if (::fnmatch(pattern.substr(excludes ? 1 : 0).c_str(), alias_.c_str(), 0) != 0) continue;
      if (excludes) return false;
      is_named = true;
    }
    return is_named;
  }

  std::optional<std::string> host_name_among(const Strings& patterns, const Path& folder) {
    for (const auto& pattern : patterns) {
      const Path whole = pattern.starts_with("~/") ? site_.caller.home / pattern.substr(2) : folder / pattern;
      for (const auto& file : sys::expand_glob(site_.files, whole)) {
        if (auto name = host_name_in(file, folder)) return name;
      }
    }
    return std::nullopt;
  }

  const Site& site_;
  std::string alias_;
  int files_ = 0;
};

std::optional<std::string> as_forge(const std::string& host, const std::string& api_host) {
  std::string name = sys::lowercase(host);
  if (name.starts_with("ssh.")) name.erase(0, 4);  // GitHub's name for ssh on port 443.
  return api_host == name || api_host == "api." + name ? std::optional(name) : std::nullopt;
}

}  // namespace

std::optional<std::string> forge_of(const Site& site, const git::Url& remote, const std::string& api_host) {
  if (auto forge = as_forge(remote.host, api_host); forge || !remote.uses_ssh) return forge;
  AliasReader reader(site, remote.host);
  auto name = reader.host_name_in(site.caller.home / ".ssh/config", site.caller.home / ".ssh");
  if (!name) name = reader.host_name_in("/etc/ssh/ssh_config", Path("/etc/ssh"));
  return name ? as_forge(*name, api_host) : std::nullopt;
}

}  // namespace hutch::planner
