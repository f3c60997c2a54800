#pragma once

#include <map>
#include <optional>

#include "plan/plan.h"

// The users and groups of the view, as its own files have them.
namespace hutch::sandbox {

struct Account {
  std::string name;
  uid_t uid = 0;
  gid_t gid = 0;
  std::string home = "/";
  std::string shell = "/bin/sh";
};

using AccountNames = std::map<uint32_t, std::string>;
// `file` is /etc/passwd or /etc/group.
AccountNames read_account_names(const std::string& file);

// By its name or its number. Root and a number need no entry.
std::optional<Account> find_account(const std::string& name);
// Its own group, and those that list it.
AccountNames groups_of(const Account& account);

// Makes this process that user's, and returns `process` with the user's home. The name is as ipc::Spawn has it. Throws
// an EPERM unless it can be done.
plan::ProcessPlan become_user(plan::ProcessPlan process, const std::string& name);

}  // namespace hutch::sandbox
