#pragma once

#include <cstdint>
#include <optional>
#include <string>

// The ssh-agent protocol, as far as a login needs it.
namespace hutch::gateway {

struct AgentRequest {
  static constexpr size_t max_bytes = 16384;

  enum class Kind : uint8_t { other, list, bind, login };

  Kind kind = Kind::other;
  std::string session;    // These three are for `bind` and `login`.
  std::string host_key;   // A login need not name one.
  std::string key;        // The user's, for a login.
  std::string signature;  // The host's, for a bind.
};

// Takes a message without its length. A signature for anything but a login, and a bind for forwarding, are `other`.
AgentRequest parse_agent_request(std::string_view message);

// True if the key, of a type that hosts have, made that signature. Both are as on the wire.
bool is_ssh_signature(std::string_view key, std::string_view signature, std::string_view data);

}  // namespace hutch::gateway
