#pragma once

#include "gateway/context.h"

namespace hutch::gateway {

// A proxy that the caller's own network needs.
struct OuterProxy {
  enum class Kind : uint8_t { http, https, socks, socks_resolving };

  // Throws unless it is an http, https, socks5 or socks5h URL, or host:port.
  static OuterProxy parse(const std::string& url);
  // The value of Proxy-Authorization; empty if the URL has no user.
  [[nodiscard]] std::string authorization() const;
  [[nodiscard]] bool speaks_http() const { return kind == Kind::http || kind == Kind::https; }

  Kind kind = Kind::http;
  std::string host;
  uint16_t port = 0;
  std::string user;
  std::string password;
};

// True if a NO_PROXY value names this canonical host, a domain that it is in, or a range that holds it.
bool bypasses_proxy(std::string_view no_proxy, const std::string& host, uint16_t port);

// The proxy that `variable`, in upper or lower case, names for this host.
std::optional<OuterProxy> outer_proxy_for(const std::string& variable, const std::string& host, uint16_t port);
// True if any of the caller's proxies is spoken to in TLS.
bool has_tls_proxy();

// Starts TLS on a connection to the proxy, and returns a plain socket whose bytes go through it.
Task<Socket> secure_proxy_connection(Context& context, Socket connection, std::string host);
// Has the proxy connect onwards. Returns what the server sent right behind its answer.
Task<std::string> open_tunnel(Socket& connection, OuterProxy proxy, std::string host, uint16_t port);

}  // namespace hutch::gateway
