#pragma once

#include <map>
#include <optional>

#include "plan/plan.h"

// The users and groups of the view, as its own files have them.
namespace hutch::sandbox {

using AccountNames = std::map<uint32_t, std::string>;
// `file` is /etc/passwd or /etc/group.
AccountNames read_account_names(const std::string& file);

// Makes this process that user's, and returns `process` with the user's home. Throws an EPERM unless it can be done.
plan::ProcessPlan become_user(plan::ProcessPlan process, const std::string& name);

}  // namespace hutch::sandbox
