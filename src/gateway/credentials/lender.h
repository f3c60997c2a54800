#pragma once

#include "gateway/credentials/login.h"
#include "gateway/git/lfs.h"
#include "gateway/git/smart_http.h"
#include "gateway/mcp/relay.h"
#include "gateway/packages/registries.h"

namespace hutch::gateway {

// All that the gateway keeps about credentials.
struct Lender {
  Lender(Context& shared, ipc::BrokerChannel broker) : context(shared), vault(shared, std::move(broker)) {}

  Context& context;
  Vault vault;
  McpRelay servers{context, vault};
  Logins logins{context, vault};
  SmartHttp git{context, vault};
  Lfs lfs{context, vault, git};
  Registries registries{context, vault};
};

}  // namespace hutch::gateway
