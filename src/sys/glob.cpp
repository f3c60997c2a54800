#include "sys/glob.h"

#include <fnmatch.h>

#include <algorithm>

#include "sys/error.h"
#include "sys/files.h"
#include "sys/path.h"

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

}  // namespace

Strings expand_glob(const std::string& pattern) {
  const auto whole = literal_of(pattern);
  Strings found{whole.value_or("/")};
  for (const auto& part : whole ? Strings{} : split(pattern, '/')) {
    const auto literal = literal_of(part);
    Strings next;
    for (const auto& directory : found) {
      if (literal) {
        next.push_back(join_path(directory, *literal));
        continue;
      }
      for (const auto& entry : list_directory(directory)) {
        if (::fnmatch(part.c_str(), entry.name.c_str(), 0) == 0) next.push_back(join_path(directory, entry.name));
      }
    }
    found = std::move(next);
  }
  std::erase_if(found, [](const std::string& path) {
    if (try_lstat(path)) return false;
    if (errno == EACCES) fail("inspect " + path);
    return true;
  });
  return found;
}

bool is_within_any_glob(const std::string& path, const Strings& patterns) {
  return std::ranges::any_of(patterns, [&](const auto& pattern) {
    return ::fnmatch(pattern.c_str(), path.c_str(), FNM_PATHNAME | FNM_LEADING_DIR) == 0;
  });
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
