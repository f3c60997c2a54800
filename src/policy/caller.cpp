#include "policy/caller.h"

#include <pwd.h>

#include <cstdio>
#include <memory>

#include "sys/error.h"
#include "sys/files.h"
#include "sys/path.h"
#include "sys/process.h"

namespace hutch::policy {
namespace {

// The XDG specification says to ignore a relative value.
std::optional<std::string> directory_from(const std::string& variable) {
  const auto value = sys::get_env(variable);
  if (!value || !value->starts_with('/')) return std::nullopt;
  return sys::normal_path(*value);
}

// Reads the file itself, because a static program can't load the name service modules.
void read_account(Caller& caller) {
  std::string text = sys::try_read_file("/etc/passwd", 64 * sys::mebibyte).value_or("");
  // From memory, since fgetpwent makes a system call for each line of a file.
  const std::unique_ptr<FILE, int (*)(FILE*)> file(::fmemopen(text.data(), text.size(), "r"), std::fclose);
  while (const passwd* entry = file ? ::fgetpwent(file.get()) : nullptr) {
    if (entry->pw_uid != caller.uid) continue;
    caller.user = entry->pw_name;
    caller.home = sys::normal_path(entry->pw_dir);
    caller.in_passwd = true;
    return;
  }
  caller.user = sys::get_env("USER").value_or("user");
  caller.home = "/";
}

}  // namespace

Caller Caller::current() {
  Caller caller{.uid = ::geteuid(), .gid = ::getegid(), .directory = sys::current_directory()};
  read_account(caller);
  caller.home = directory_from("HOME").value_or(caller.home);
  caller.config_home = directory_from("XDG_CONFIG_HOME").value_or(sys::join_path(caller.home, ".config"));
  caller.profile_directory = sys::join_path(caller.config_home, "hutch/profiles");
  caller.state_directory =
      sys::join_path(directory_from("XDG_STATE_HOME").value_or(sys::join_path(caller.home, ".local/state")), "hutch");
  if (const auto own = sys::get_env("HUTCH_RUNTIME_DIR")) {
    caller.runtime_directory = sys::normal_path(sys::join_path(caller.directory, *own));
  } else if (const auto session = directory_from("XDG_RUNTIME_DIR")) {
    caller.runtime_directory = sys::join_path(*session, "hutch");
  } else {
    caller.runtime_directory = "/tmp/hutch-" + std::to_string(caller.uid);
  }
  return caller;
}

std::string Caller::shown(const std::string& path) const {
  return home != "/" && sys::is_within(path, home) ? "~" + path.substr(home.size()) : path;
}

}  // namespace hutch::policy
