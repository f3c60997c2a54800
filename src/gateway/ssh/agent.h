#pragma once

#include "gateway/credentials/vault.h"

namespace hutch::gateway {

// The ssh-agent inside. It lists the lent keys, and has the user's own agent sign a login to an allowed host that
// has proved a key from the user's known_hosts.
Task<> serve_ssh_agent(Context& context, Vault& vault, Socket client);

struct HostKey {
  std::string type;
  std::string base64;
};

// From "HOST" or "[HOST]:PORT".
std::optional<rules::HostPort> place_of_known_host(std::string_view spelled);

// Less those that are revoked.
Task<std::vector<HostKey>> known_host_keys(const Vault& vault, rules::HostPort place);

}  // namespace hutch::gateway
