#pragma once

#include "git/remotes.h"
#include "planner/site.h"

// Which server a remote is on, where the user's ssh config gives that another name.
namespace hutch::planner {

// The name of the remote's server, if `api_host` is that server's API: "github.com" for "api.github.com".
// An alias counts only if no command can have written the file that defines it.
std::optional<std::string> forge_of(const Site& site, const git::Url& remote, const std::string& api_host);

}  // namespace hutch::planner
