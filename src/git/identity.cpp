#include "git/identity.h"

#include <sys/stat.h>

#include "git/config.h"
#include "sys/files.h"
#include "sys/format.h"

namespace hutch::git {
namespace {

constexpr std::string_view unknown = "-";

std::string birth_of(const sys::Path& folder) {
  struct statx status{};
  if (::statx(AT_FDCWD, folder.c_str(), AT_SYMLINK_NOFOLLOW, STATX_INO | STATX_BTIME | STATX_TYPE, &status) != 0 ||
      !S_ISDIR(status.stx_mode))
    return std::string(unknown);
  return (status.stx_mask & STATX_BTIME) != 0 ? sys::format("{}.{}", status.stx_btime.tv_sec, status.stx_btime.tv_nsec)
                                              : std::to_string(status.stx_ino);
}

// Without the login that it may have.
std::string origin_of(const sys::Path& project, const ConfigParse& parse) {
  std::string url(unknown);
  for (const auto& item : parse(project / ".git/config", sys::try_read_file(project / ".git/config").value_or(""))) {
    if (item.key == "remote.origin.url" && !item.value.empty())
      url = sys::printable(item.value.substr(item.value.rfind('@') + 1));
  }
  return url;
}

}  // namespace

std::string identity_of(const sys::Path& project, const ConfigParse& parse) {
  return sys::format("{}\n{}\n{}\n", birth_of(project), birth_of(project / ".git"), origin_of(project, parse));
}

Likeness compare_identity(const std::string& known, const sys::Path& project, const ConfigParse& parse) {
  const Strings was = sys::split(known, '\n');
  if (was.size() != 3) return Likeness::alike;
  const std::string repository = birth_of(project / ".git");
  const bool is_same_folder = was[0] == birth_of(project);
  if (is_same_folder && (was[1] == repository || repository == unknown)) return Likeness::the_same;
  return (is_same_folder && was[1] == unknown) || (was[2] != unknown && was[2] == origin_of(project, parse))
             ? Likeness::alike
             : Likeness::another;
}

bool has_another_origin(const std::string& known, const sys::Path& project) {
  return compare_identity(known, project, parse_here) == Likeness::another &&
         !known.starts_with(birth_of(project) + "\n") && origin_of(project, parse_here) != unknown;
}

}  // namespace hutch::git
