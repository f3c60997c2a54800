#pragma once

#include "gateway/credentials/lender.h"
#include "gateway/credentials/relay.h"

namespace hutch::gateway {

// For a request that is on a route. Throws Refused if it is GraphQL or a search that reaches past the project's
// repositories, or a review with a verdict. Otherwise it leaves the request such that GitHub can only read it as
// judged.
Task<> judge_for_github(Lender& lender, Forwarder& connection, Forwarder::Request& request, Target& target,
                        const plan::Relay& relay, const std::string& secret);

// Answers the client, such that it need not leave the routes for the next page or for a download.
Task<bool> pass_github_response(Lender& lender, Forwarder& connection, Forwarder::Request& request,
                                Forwarder::Response& response, const Target& target, const plan::Relay& relay);

}  // namespace hutch::gateway
