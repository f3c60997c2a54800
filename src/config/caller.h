#pragma once

#include <sys/types.h>

#include <optional>
#include <span>

#include "sys/path.h"
#include "sys/text.h"

namespace hutch::config {

// The caller's variables. It only refers to them: init inherits this process's heap, and must not
// find copies of secrets there.
class Environment {
 public:
  Environment() = default;
  explicit Environment(std::span<const char* const> entries) : entries_(entries) {}

  // An empty variable counts as unset.
  [[nodiscard]] std::optional<std::string_view> get(std::string_view name) const;
  // Nothing unless the value is an absolute path.
  [[nodiscard]] std::optional<sys::Path> path(std::string_view name) const;
  [[nodiscard]] Strings search_path() const { return sys::split(get("PATH").value_or(""), ':'); }
  // The names and values of the variables whose names match a wildcard pattern.
  [[nodiscard]] std::vector<std::pair<std::string, std::string_view>> matching(const std::string& pattern) const;

 private:
  std::span<const char* const> entries_;
};

// Who runs hutch, and where their directories are. The paths may hold links.
struct Caller {
  static Caller current();

  // A path for a message, with the home directory as `~`.
  [[nodiscard]] std::string shown(const std::string& path) const;
  // The same as one word for a shell.
  [[nodiscard]] std::string pasted(const sys::Path& path) const { return sys::shell_path(path, home); }

  uid_t uid = 0;
  gid_t gid = 0;
  std::string user;
  bool in_passwd = false;  // False for a user of a directory service, which is unreachable inside.
  Environment environment;
  sys::Path home;
  sys::Path directory;
  sys::Path config_home;
  sys::Path profile_directory;
  sys::Path state_directory;
  sys::Path runtime_directory;
};

}  // namespace hutch::config
