#pragma once

#include <optional>
#include <string>

#include "sys/format.h"

// Which requests a relay passes on.
namespace hutch::rules {

// The path without dot segments, doubled slashes or needless escapes. An escaped slash stays as it is spelled.
// Nothing if some server might find a way up in it, as in "..%2F", a backslash or what is escaped twice.
std::optional<std::string> normal_request_path(std::string_view path);

struct Route {
  std::string method;  // Or `*`.
  std::string path;    // A `*` stops at a slash, even an escaped one; one that ends the path matches the rest.

  static std::optional<Route> parse(std::string_view text);
  [[nodiscard]] bool matches(std::string_view request_method, std::string_view normal_path) const;
  [[nodiscard]] std::string text() const { return sys::format("{} {}", method, path); }
  void fields(auto& each) { each(method, path); }
  bool operator==(const Route&) const = default;
};

}  // namespace hutch::rules
