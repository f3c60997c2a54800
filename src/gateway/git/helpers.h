#pragma once

#include "gateway/credentials/vault.h"

namespace hutch::gateway {

// One call from a helper that git or ssh started inside: git over ssh, a signature, or a host's keys.
Task<> serve_helper(Context& context, Vault& vault, Socket client);

}  // namespace hutch::gateway
