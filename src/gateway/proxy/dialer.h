#pragma once

#include "gateway/context.h"
#include "gateway/proxy/outer_proxy.h"

// Every way out of the sandbox starts here. These throw Refused, or sys::Error if the dial fails.
namespace hutch::gateway {

struct Destination {
  std::string host;
  uint16_t port = 0;
  bool from_profile = false;    // A relay's upstream: the caller chose it, so only "never" applies.
  bool may_be_inside = false;   // It was asked of the proxy, which clients also do for their own servers.
  bool is_intercepted = false;  // It needs no rule for its name, but its addresses do.
  bool is_registry = false;     // The user's own settings name it, so it may have any address that no rule denies.
};

// While the connection waited for the user, the gateway has come to answer in that server's place.
struct NowRegistry : sys::Error {
  NowRegistry() : Error("packages can be installed now; run it again") {}
};

struct Dialed {
  Socket socket;
  std::string early_bytes;              // What the server sent right behind a proxy's answer.
  std::optional<OuterProxy> speaks_to;  // Set if this is a proxy that expects absolute URLs.
};

// Deny, then allow; then resolves the name, checks every address, and dials one that it checked.
// Under --ask, it waits for the user where a rule is missing.
Task<Dialed> dial(Context& context, const LoggedConnection& logged, Destination destination, bool plain_http = false);

// The same, or nothing in place of NowRegistry.
Task<std::optional<Dialed>> dial_unless_lent(Context& context, const LoggedConnection& logged, Destination destination);

// The loopback port of the host, or of the sandbox.
Task<Socket> dial_loopback(Context& context, uint16_t port, bool inside);

}  // namespace hutch::gateway
