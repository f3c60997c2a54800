#pragma once

#include <optional>
#include <string>

#include "sys/format.h"

// Which requests a relay passes on.
namespace hutch::rules {

// The path without dot segments, doubled slashes or needless escapes. Nothing if servers might
// disagree about its meaning, as with an escaped slash.
std::optional<std::string> normal_request_path(std::string_view path);

struct Route {
  std::string method;  // Or `*`.
  std::string path;    // A `*` matches within one segment; one that ends the path matches the rest.

  static std::optional<Route> parse(std::string_view text);
  [[nodiscard]] bool matches(std::string_view request_method, std::string_view normal_path) const;
  [[nodiscard]] std::string text() const { return sys::format("{} {}", method, path); }
  void fields(auto& each) { each(method, path); }
  bool operator==(const Route&) const = default;
};

}  // namespace hutch::rules
