#include "rules/routes.h"

#include <fnmatch.h>

#include "sys/path.h"
#include "sys/text.h"

namespace hutch::rules {
namespace {

bool is_unreserved(unsigned char c) {
  return c < 0x80 && (std::isalnum(c) != 0 || c == '-' || c == '.' || c == '_' || c == '~');
}

bool is_one_of(unsigned char c, std::string_view set) {
  return set.find(static_cast<char>(c)) != std::string_view::npos;
}

}  // namespace

std::optional<std::string> normal_request_path(std::string_view path) {
  if (!path.starts_with('/')) return std::nullopt;
  std::string decoded;
  for (size_t i = 0; i < path.size(); ++i) {
    if (path[i] != '%') {
      // No semicolon: some servers read "..;" as "..".
      if (!is_unreserved(path[i]) && !is_one_of(path[i], "/:@!$&'()*+,=")) return std::nullopt;
      decoded += path[i];
      continue;
    }
    const auto byte = i + 2 < path.size() ? sys::parse_number<unsigned char>(path.substr(i + 1, 2), 16) : std::nullopt;
    if (!byte || *byte < 0x20 || is_one_of(*byte, "/\\%;?#")) return std::nullopt;
    decoded += is_unreserved(*byte) ? std::string(1, static_cast<char>(*byte)) : std::string(path.substr(i, 3));
    i += 2;
  }
  const std::string normal = sys::normal_path(decoded);
  return decoded.ends_with('/') && normal != "/" ? normal + "/" : normal;
}

std::optional<Route> Route::parse(std::string_view text) {
  const Strings words = sys::split(text, ' ');
  if (words.size() != 2 || normal_request_path(words[1]) != words[1]) return std::nullopt;
  if (words[0] != "*" && words[0].find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ") != std::string::npos)
    return std::nullopt;
  return Route{.method = words[0], .path = words[1]};
}

bool Route::matches(std::string_view request_method, std::string_view normal_path) const {
  if (method != "*" && method != request_method) return false;
  const int flags = FNM_PATHNAME | (path.ends_with('*') ? FNM_LEADING_DIR : 0);
  return ::fnmatch(path.c_str(), std::string(normal_path).c_str(), flags) == 0;
}

}  // namespace hutch::rules
