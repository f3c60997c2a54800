#pragma once

#include "plan/packages.h"

namespace hutch::gateway {

// A URL of HTTP, without its login.
struct Link {
  static constexpr size_t max_bytes = 8192;

  // `plain` is relative to the registry, and not yet escaped.
  static Link below(const plan::Registry& registry, std::string_view plain);
  static Link at(const plan::Endpoint& server, std::string_view target);

  // Where a link on this page leads. Nothing unless that is a URL of HTTP.
  [[nodiscard]] std::optional<Link> follow(std::string_view reference) const;
  // The path below the registry's, unescaped. Nothing if it is elsewhere, or servers might disagree about it.
  [[nodiscard]] std::optional<std::string> within(const plan::Registry& registry) const;
  // The same for each spelling of one file, whatever its query.
  [[nodiscard]] std::string key() const;
  [[nodiscard]] std::string text() const { return server.text() + path + query + fragment; }

  plan::Endpoint server;
  std::string path;
  std::string query;  // With its question mark, as the next has its hash.
  std::string fragment;
};

// Escapes all but letters, digits and `kept`.
std::string percent_encoded(std::string_view text, std::string_view kept);

}  // namespace hutch::gateway
