#pragma once

#include "gateway/credentials/lender.h"
#include "gateway/credentials/relay.h"

namespace hutch::gateway {

// For a request that is on a route. Throws Refused if it is GraphQL that reaches past the project's repositories,
// and otherwise leaves the request such that GitHub can only read it as it was judged.
Task<> judge_for_github(Lender& lender, Forwarder& connection, Forwarder::Request& request, Target& target,
                        const plan::Relay& relay, const std::string& secret);

}  // namespace hutch::gateway
