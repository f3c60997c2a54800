#include "rules/routes.h"

#include <fnmatch.h>

#include <algorithm>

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

// A part of a path, up to the next place at which some server might divide it.
struct PathPiece {
  std::string text;
  std::string divider;  // Empty after the last piece.
};

// A server that decodes before it routes reads an escaped "/", "?", "#" or ";" as the end of a name.
std::vector<PathPiece> pieces_of(std::string_view path) {
  std::vector<PathPiece> pieces(1);
  while (!path.empty()) {
    const bool is_escape = path.starts_with('%');
    const std::string unit = is_escape ? sys::lowercase(path.substr(0, 3)) : std::string(1, path[0]);
    path.remove_prefix(unit.size());
    if (sys::is_one_of(unit, {"/", "%2f", "%3f", "%23", "%3b"})) {
      pieces.back().divider = unit;
      pieces.emplace_back();
    } else {
      pieces.back().text += unit;
    }
  }
  return pieces;
}

// True if a second decoding would change it.
bool is_escaped_twice(std::string_view text) {
  constexpr std::string_view percent = "%25";
  for (size_t at = text.find(percent); at != std::string_view::npos; at = text.find(percent, at + 1)) {
    std::string_view rest = text.substr(at + percent.size());
    if (rest.starts_with('u') || rest.starts_with('U')) rest.remove_prefix(1);  // As IIS spells an escape.
    if (rest.size() >= 2 && sys::parse_number<unsigned char>(rest.substr(0, 2), 16)) return true;
  }
  return false;
}

// With escapes for just what needs them, and for what came with one and may mean something else without.
std::optional<std::string> with_plain_escapes(std::string_view path) {
  constexpr std::string_view digits = "0123456789ABCDEF";
  std::string result;
  for (size_t i = 0; i < path.size(); ++i) {
    const auto c = static_cast<unsigned char>(path[i]);
    if (c == '%') {
      const auto byte =
          i + 2 < path.size() ? sys::parse_number<unsigned char>(path.substr(i + 1, 2), 16) : std::nullopt;
      if (!byte || *byte < 0x20 || *byte == '\\') return std::nullopt;
      result += is_unreserved(*byte) ? std::string(1, static_cast<char>(*byte)) : std::string(path.substr(i, 3));
      i += 2;
    } else if (is_unreserved(c) || is_one_of(c, "/:@!$&'()*+,=")) {
      result += path[i];
    } else if (c >= 0x80 || is_one_of(c, "[]{}<>|^`\"")) {
      result += {'%', digits[c / 16], digits[c % 16]};
    } else {
      return std::nullopt;  // A semicolon too: some servers read "..;" as "..".
    }
  }
  return result;
}

}  // namespace

std::optional<std::string> normal_request_path(std::string_view path) {
  const auto spelled = path.starts_with('/') ? with_plain_escapes(path) : std::nullopt;
  if (!spelled || is_escaped_twice(*spelled)) return std::nullopt;
  const std::string normal = sys::normal_path(*spelled);
  const auto is_dots = [](const PathPiece& piece) { return piece.text == "." || piece.text == ".."; };
  if (std::ranges::any_of(pieces_of(normal), is_dots)) return std::nullopt;
  return spelled->ends_with('/') && normal != "/" ? normal + "/" : normal;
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
  const std::vector<PathPiece> wanted = pieces_of(path);
  const std::vector<PathPiece> given = pieces_of(normal_path);
  for (size_t i = 0; i < std::min(wanted.size(), given.size()); ++i) {
    if (::fnmatch(wanted[i].text.c_str(), given[i].text.c_str(), 0) != 0) return false;
    if (wanted[i].divider.empty()) return given[i].divider.empty() || path.ends_with('*');
    // A server that merges slashes would lose an empty piece, and read the later ones in other places.
    if (wanted[i].divider != given[i].divider || given[i].text.empty() != wanted[i].text.empty()) return false;
  }
  return false;
}

}  // namespace hutch::rules
