#pragma once

#include "gateway/context.h"

// A rule for its host would get git to the project's remote without credentials, so the fix is --git-fetch.
namespace hutch::gateway {

// For a connection of git's that no rule covers: waits while the user is asked for that, or throws Refused. True if the
// remote has been lent meanwhile, and false if that is not what the connection lacks.
Task<bool> await_remote(Context& context, const LoggedConnection& logged, bool by_proxy);

// For an ssh client that waited. It runs inside, without keys, so only the next one can succeed.
Task<> tell_ssh_to_retry(Socket& client);

}  // namespace hutch::gateway
