#include "policy/containers.h"

#include "sys/error.h"
#include "sys/files.h"

namespace hutch::policy {
namespace {

protocol::SubordinateIds::Range find_range(const Caller& caller, const std::string& file, const std::string& mapper) {
  // It runs on the host, so not from the caller's PATH, which may reach into a project.
  const auto program = sys::find_program(mapper, "/run/wrappers/bin:/usr/bin:/bin:/usr/sbin");
  if (!program) throw sys::Error("containers need " + mapper + "; install the uidmap package");
  for (const auto& line : sys::split(sys::try_read_file(file, 64 * sys::mebibyte).value_or(""), '\n')) {
    const Strings fields = sys::split(sys::trim(line), ':');
    if (fields.size() != 3 || (fields[0] != caller.user && fields[0] != std::to_string(caller.uid))) continue;
    const auto first = sys::parse_number<uint32_t>(fields[1]);
    const auto count = sys::parse_number<uint32_t>(fields[2]);
    if (first && count && *count > 0) return {.mapper = *program, .first = *first, .count = *count};
  }
  throw sys::Error("containers need a range for " + caller.user + " in " + file +
                   "; add one with `sudo usermod --add-subuids 100000-165535 --add-subgids 100000-165535 " +
                   sys::shell_word(caller.user) + "`");
}

}  // namespace

protocol::SubordinateIds find_subordinate_ids(const Caller& caller) {
  return {.users = find_range(caller, "/etc/subuid", "newuidmap"),
          .groups = find_range(caller, "/etc/subgid", "newgidmap")};
}

std::string find_podman() {
  const auto found = sys::find_program("podman", sys::get_env("PATH").value_or(""));
  if (!found) throw sys::Error("containers need podman on PATH; install podman, crun, netavark and aardvark-dns");
  return *found;
}

}  // namespace hutch::policy
