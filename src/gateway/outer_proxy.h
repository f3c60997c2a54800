#pragma once

#include <optional>

#include "protocol/host_rules.h"
#include "sys/text.h"

namespace hutch::gateway {

// A proxy that the caller's own network needs.
struct OuterProxy {
  std::string host;
  uint16_t port = 0;
  std::string authorization;  // The value of Proxy-Authorization, if the URL has a user.

  // Throws unless it is an http:// URL, or host:port.
  static OuterProxy parse(const std::string& url);
};

// True if a NO_PROXY value names this canonical host, a domain that it is in, or a range that holds it.
bool bypasses_proxy(std::string_view no_proxy, const std::string& host, uint16_t port);

// The proxy that `variable`, in upper or lower case, names for this host.
std::optional<OuterProxy> outer_proxy_for(const std::string& variable, const std::string& host, uint16_t port);

}  // namespace hutch::gateway
