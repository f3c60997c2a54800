#include "config/caller.h"

#include <fnmatch.h>
#include <pwd.h>

#include <cstdio>
#include <memory>

#include "sys/error.h"
#include "sys/files.h"
#include "sys/path.h"
#include "sys/process.h"

namespace hutch::config {
namespace {

// Reads the file itself, because a static program can't load the name service modules.
void read_account(Caller& caller) {
  std::string text = sys::try_read_file("/etc/passwd", 64 * sys::mebibyte).value_or("");
  // From memory, since fgetpwent makes a system call for each line of a file.
  const std::unique_ptr<FILE, int (*)(FILE*)> file(::fmemopen(text.data(), text.size(), "r"), std::fclose);
  while (const passwd* entry = file ? ::fgetpwent(file.get()) : nullptr) {
    if (entry->pw_uid != caller.uid) continue;
    caller.user = entry->pw_name;
    caller.home = sys::Path(entry->pw_dir);
    caller.in_passwd = true;
    return;
  }
  caller.user = sys::get_env("USER").value_or("user");
  caller.home = sys::Path("/");
}

}  // namespace

std::optional<std::string_view> Environment::get(std::string_view name) const {
  for (const char* entry : entries_) {
    if (std::strncmp(entry, name.data(), name.size()) != 0 || entry[name.size()] != '=') continue;
    const std::string_view value(entry + name.size() + 1);
    return value.empty() ? std::nullopt : std::optional(value);
  }
  return std::nullopt;
}

std::optional<sys::Path> Environment::path(std::string_view name) const {
  const auto value = get(name);
  return value && value->starts_with('/') ? std::optional(sys::Path(*value)) : std::nullopt;
}

std::vector<std::pair<std::string, std::string_view>> Environment::matching(const std::string& pattern) const {
  const size_t stem = std::min(pattern.find_first_of("*?[\\"), pattern.size());
  std::vector<std::pair<std::string, std::string_view>> found;
  for (const char* entry : entries_) {
    const char* equals = std::strncmp(entry, pattern.c_str(), stem) == 0 ? std::strchr(entry, '=') : nullptr;
    if (equals == nullptr) continue;
    std::string name(entry, equals);
    if (::fnmatch(pattern.c_str(), name.c_str(), 0) == 0) found.emplace_back(std::move(name), equals + 1);
  }
  return found;
}

Caller Caller::current() {
  size_t count = 0;
  while (environ != nullptr && environ[count] != nullptr) ++count;
  const Environment environment({environ, count});
  Caller caller{.uid = ::geteuid(),
                .gid = ::getegid(),
                .environment = environment,
                .directory = sys::Path(sys::current_directory())};
  read_account(caller);
  // The XDG specification says to ignore a relative value.
  caller.home = environment.path("HOME").value_or(caller.home);
  caller.config_home = environment.path("XDG_CONFIG_HOME").value_or(caller.home / ".config");
  caller.profile_directory = caller.config_home / "hutch/profiles";
  caller.state_directory = environment.path("XDG_STATE_HOME").value_or(caller.home / ".local/state") / "hutch";
  if (const auto own = environment.get("HUTCH_RUNTIME_DIR")) {
    caller.runtime_directory = caller.directory / *own;
  } else if (const auto session = environment.path("XDG_RUNTIME_DIR")) {
    caller.runtime_directory = *session / "hutch";
  } else {
    caller.runtime_directory = sys::Path(sys::format("/tmp/hutch-{}", caller.uid));
  }
  return caller;
}

std::string Caller::shown(const std::string& path) const {
  return !home.is_root() && sys::is_within(path, home) ? "~" + path.substr(home.text().size()) : path;
}

}  // namespace hutch::config
