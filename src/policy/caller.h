#pragma once

#include <sys/types.h>

#include <string>

namespace hutch::policy {

// Who runs hutch, and where their directories are.
struct Caller {
  static Caller current();

  // A path for a message, with the home directory as `~`.
  [[nodiscard]] std::string shown(const std::string& path) const;

  uid_t uid = 0;
  gid_t gid = 0;
  std::string user;
  bool in_passwd = false;  // False for a user of a directory service, which is unreachable inside.
  std::string home;
  std::string directory;
  std::string config_home;
  std::string profile_directory;
  std::string state_directory;
  std::string runtime_directory;
};

}  // namespace hutch::policy
