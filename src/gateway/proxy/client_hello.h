#pragma once

#include <cstdint>
#include <string>

namespace hutch::gateway {

struct ClientHello {
  enum class State : uint8_t { incomplete, not_tls, malformed, complete };
  State state = State::incomplete;
  std::string server_name;  // Empty if the client names none.
};

// Looks at the first bytes that a client sent. A hello may span records, up to 64 KiB in all.
ClientHello inspect_client_hello(std::string_view bytes);

}  // namespace hutch::gateway
