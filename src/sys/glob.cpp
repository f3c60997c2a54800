#include "sys/glob.h"

#include <dirent.h>
#include <fnmatch.h>

#include <algorithm>
#include <span>

#include "sys/error.h"

namespace hutch::sys {
namespace {

// The literal text of a pattern without wildcards.
std::optional<std::string> literal_of(std::string_view pattern) {
  std::string literal;
  for (size_t i = 0; i < pattern.size(); ++i) {
    if (pattern[i] == '\\' && i + 1 < pattern.size()) {
      ++i;
    } else if (has_glob(pattern.substr(i, 1))) {
      return std::nullopt;
    }
    literal += pattern[i];
  }
  return literal;
}

std::vector<DirectoryEntry> entries_in(const FileTree& files, const Path& directory) try {
  return files.list(directory);
} catch (const Error& error) {
  if (error.code() != EACCES || files.inspect(directory).owner == ::geteuid()) throw;
  return {};  // Another user's, so the command can't get in either.
}

Paths with_descendants(const FileTree& files, Paths found, const Prune& prune) {
  for (size_t i = 0; i < found.size(); ++i) {
    for (const auto& entry : entries_in(files, found[i])) {
      if (entry.type != DT_DIR) continue;
      Path below = found[i] / entry.name;
      if (!prune || !prune(below)) found.push_back(std::move(below));
    }
  }
  return found;
}

Paths match_component(const FileTree& files, const Paths& directories, const std::string& part) {
  const auto literal = literal_of(part);
  Paths found;
  for (const auto& directory : directories) {
    if (literal) {
      found.push_back(directory / *literal);
      continue;
    }
    for (const auto& entry : entries_in(files, directory)) {
      if (::fnmatch(part.c_str(), entry.name.c_str(), 0) == 0) found.push_back(directory / entry.name);
    }
  }
  return found;
}

// With a single place to return to, so that no pattern takes exponential time.
bool matches_components(std::span<const std::string> pattern, std::span<const std::string> path, int flags) {
  std::optional<std::pair<size_t, size_t>> after_stars;
  size_t at = 0;
  for (size_t next = 0; next < path.size();) {
    if (at < pattern.size() && pattern[at] == "**") {
      after_stars = {++at, next};
    } else if (at < pattern.size() && ::fnmatch(pattern[at].c_str(), path[next].c_str(), flags) == 0) {
      ++at;
      ++next;
    } else if (after_stars) {
      at = after_stars->first;
      next = ++after_stars->second;
    } else {
      return false;
    }
  }
  return std::ranges::all_of(pattern.subspan(at), [](const auto& part) { return part == "**"; });
}

}  // namespace

Paths expand_glob(const FileTree& files, const std::string& pattern, const Prune& prune) {
  const auto whole = literal_of(pattern);
  Paths found{Path(whole.value_or("/"))};
  for (const auto& part : whole ? Strings{} : split(pattern, '/'))
    found = part == "**" ? with_descendants(files, std::move(found), prune) : match_component(files, found, part);
  std::erase_if(found, [&](const Path& path) {
    const int error = files.inspect(path).error;
    const bool is_anothers = error == EACCES && !whole && files.inspect(path.parent()).owner != ::geteuid() &&
                             files.inspect(path.parent()).error == 0;
    if (error == EACCES && !is_anothers) fail("inspect " + path.text(), error);
    return error != 0;
  });
  std::ranges::sort(found);
  // NOLINTNEXTLINE(modernize-use-ranges): clang fails on the subrange of libstdc++ 12.
  found.erase(std::unique(found.begin(), found.end()), found.end());
  return found;
}

bool matches_glob(std::string_view pattern, std::string_view path, int flags) {
  return matches_components(split(pattern, '/'), split(path, '/'), flags);
}

bool is_within_any_glob(std::string_view path, const Strings& patterns) {
  return std::ranges::any_of(patterns, [&](const auto& pattern) { return matches_glob(pattern + "/**", path); });
}

bool has_deep_glob(std::string_view pattern) {
  return pattern.ends_with("/**") || pattern.find("/**/") != std::string_view::npos;
}

bool has_glob(std::string_view text) { return text.find_first_of("*?[") != std::string_view::npos; }

std::string escape_glob(std::string_view literal) {
  std::string pattern;
  for (const char c : literal) {
    if (c == '*' || c == '?' || c == '[' || c == '\\') pattern += '\\';
    pattern += c;
  }
  return pattern;
}

}  // namespace hutch::sys
