#include "supervisor/registry/identity.h"

#include <sys/stat.h>

#include "config/project_profile.h"
#include "git/config.h"
#include "plan/names.h"
#include "plan/state_paths.h"
#include "sys/copy.h"
#include "sys/error.h"

namespace hutch::supervisor {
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
std::string origin_of(const sys::Path& project) {
  std::string url(unknown);
  for (const auto& item : git::parse_config(sys::try_read_file(project / ".git/config").value_or(""))) {
    if (item.key == "remote.origin.url" && !item.value.empty())
      url = plan::encode_as_path(item.value.substr(item.value.rfind('@') + 1));
  }
  return url;
}

sys::Path identity_file(const sys::Path& state_directory, const sys::Path& project) {
  return plan::project_state_directory(state_directory, project) / "identity";
}

// The births of the folder and of `.git`, and the origin. Empty if none is recorded.
Strings recorded_identity(const sys::Path& state_directory, const sys::Path& project) {
  Strings lines = sys::split(sys::try_read_file(identity_file(state_directory, project)).value_or(""), '\n');
  return lines.size() == 3 ? lines : Strings{};
}

}  // namespace

bool is_another_project(const sys::Path& state_directory, const sys::Path& project) {
  const Strings known = recorded_identity(state_directory, project);
  if (known.empty()) return false;
  const std::string repository = birth_of(project / ".git");
  const bool is_same_folder =
      known[0] == birth_of(project) && (known[1] == repository || known[1] == unknown || repository == unknown);
  return !is_same_folder && (known[2] == unknown || known[2] != origin_of(project));
}

void start_clean_if_another(const config::Caller& caller, const sys::Path& project) {
  const sys::Path state = sys::HostFiles().resolve(caller.state_directory).path;
  if (!is_another_project(state, project)) return;
  const sys::Path kept = plan::project_state_directory(state, project);
  const sys::Fd turn = sys::lock_directory(kept);
  if (!is_another_project(state, project)) return;
  const sys::Path former = kept / "former" / plan::generate_name(project);
  std::string script;
  size_t count = 0;
  for (const sys::Path& path :
       {kept / "state", plan::root_changes_directory(kept), kept / "images", plan::held_list(state, project),
        plan::remotes_record(state, project), plan::remotes_record(state, project / ".git/pushed"),
        config::project_profile_path(caller, project)}) {
    if (!sys::try_lstat(path) || ::rmdir(path.c_str()) == 0) continue;
    const sys::Path place = former / std::to_string(++count);
    sys::make_directories(former);
    // First, so that no crash leaves it without its way back.
    script += sys::format("if [ -e {0} ]; then [ ! -e {1} ] || mv {1} {0}.replaced; mv {0} {1}; fi\n",
                          sys::shell_word(place), sys::shell_word(path));
    sys::replace_file(former / "restore", script);
    sys::move_tree(AT_FDCWD, path, AT_FDCWD, place);
  }
  for (const char* name : {"separated", "identity"}) sys::remove_tree(kept / name);
  if (count == 0) return;
  sys::tell(
      sys::format("another project was at {} before, so this one starts without its state and saved grants; if it is "
                  "the same one: sh {}",
                  caller.shown(project), sys::shell_word(former / "restore")));
}

void record_identity(const sys::Path& state_directory, const sys::Path& project) {
  const Strings known = recorded_identity(state_directory, project);
  const std::string folder = birth_of(project);
  const std::string repository = birth_of(project / ".git");
  if (!known.empty() && known[0] == folder && (known[1] == repository || repository == unknown)) return;
  sys::make_directories(plan::project_state_directory(state_directory, project));
  sys::replace_file(identity_file(state_directory, project),
                    sys::format("{}\n{}\n{}\n", folder, repository, origin_of(project)), false);
}

}  // namespace hutch::supervisor
