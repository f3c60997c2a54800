#pragma once

#include "gateway/credentials/vault.h"

namespace hutch::gateway {

// One WebSocket of Claude Code's, passed through a filter to the editor, whose token is added here.
Task<> serve_ide(Context& context, Vault& vault, Socket client);

}  // namespace hutch::gateway
