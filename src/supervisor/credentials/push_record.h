#pragma once

#include "git/push.h"
#include "sys/path.h"

// For each ref that the project's sandboxes have pushed: where they left it, and the newest commit under it that was
// someone else's. All that lies between the two is their own.
namespace hutch::supervisor {

// The commit from which the update must descend, or else it would drop someone else's. Empty if there is none.
std::string commit_to_keep(const sys::Path& record, const std::string& remote, const git::Push::Update& update);

// Once the server has taken it.
void record_push(const sys::Path& record, const std::string& remote, const git::Push::Update& update);

}  // namespace hutch::supervisor
