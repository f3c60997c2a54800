#pragma once

#include <optional>

#include "rules/host_rules.h"

namespace hutch::gateway {

// Where a server has said to go, in a redirect or an answer.
struct ServerLink {
  // Nothing unless it is https. With `origin`, a path alone leads there.
  static std::optional<ServerLink> parse(std::string_view text, const std::optional<rules::HostPort>& origin = {});

  [[nodiscard]] bool is_at(const rules::HostPort& other) const {
    return place.host == other.host && place.port == other.port;
  }

  rules::HostPort place;
  std::string target;
};

}  // namespace hutch::gateway
