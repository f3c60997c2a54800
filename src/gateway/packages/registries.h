#pragma once

#include "gateway/credentials/vault.h"
#include "gateway/proxy/forwarder.h"

namespace hutch::gateway {

// Serves installs from the registries that the plan lends.
class Registries {
 public:
  Registries(Context& /*context*/, Vault& /*vault*/) {}

  // Nothing if the request is for no registry, and otherwise whether the connection can take another.
  Task<std::optional<bool>> serve(Forwarder& /*connection*/, Forwarder::Request& /*request*/,
                                  const rules::HostPort& /*place*/) {
    co_return std::nullopt;
  }
};

}  // namespace hutch::gateway
