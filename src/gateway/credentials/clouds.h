#pragma once

#include "gateway/credentials/relay.h"
#include "gateway/proxy/forwarder.h"

// Requests that get the user's credentials for AWS or Google Cloud.
namespace hutch::gateway {

// For a request that is on a route of that relay, and has lost the command's credentials. `target` has the base path.
// Returns whether the connection can take another request.
Task<bool> lend_cloud_credentials(Context& context, Vault& vault, Forwarder& connection, Forwarder::Request& request,
                                  uint32_t relay, Target target, Destination destination);

// Answers for Google's token endpoint. Nothing if the request is about a login of the command's own.
Task<std::optional<UpstreamAnswer>> answer_with_google_stand_in(Forwarder& connection, Forwarder::Request& request);

}  // namespace hutch::gateway
