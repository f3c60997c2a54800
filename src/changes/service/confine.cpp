#include "changes/service/confine.h"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "changes/repository/workbench.h"
#include "config/caller.h"
#include "images/id_maps.h"
#include "plan/state_paths.h"
#include "planner/process/containers.h"
#include "sys/error.h"
#include "sys/file_tree.h"
#include "sys/files.h"
#include "sys/landlock.h"
#include "sys/process.h"
#include "sys/seccomp.h"

namespace hutch::changes {
namespace {

namespace landlock = sys::landlock;

void restrict_engines_files(const Reach& reach, const std::string& git) {
  const uint64_t supported = landlock::supported_rights();
  // The first Landlock forbids every move between folders.
  if ((supported & landlock::refer) == 0) return;
  landlock::Ruleset rules(supported, landlock::supported_scopes());
  const auto allow = [&](const std::string& path, uint64_t rights) {
    const sys::Fd found = sys::try_open(AT_FDCWD, path, O_PATH);
    if (found && !S_ISDIR(sys::stat_of(found.get()).st_mode)) rights &= landlock::on_files;
    if (found) rules.allow(found.get(), rights & supported, path);
  };
  constexpr uint64_t read = landlock::read_file | landlock::read_directory;
  for (const auto& path : reach.writable) allow(path, read | landlock::writing);
  for (const auto& path : reach.readable) allow(path, read);
  allow(plan::drafts_directory(reach.state_directory), landlock::remove_directory);
  allow("/proc/sys/kernel/random/boot_id", read);
  if (reach.uses_git) allow(Workbench::folder, read | landlock::writing);
  if (!git.empty()) {
    allow("/dev/null", read | landlock::writing);
    const sys::Path prefix = sys::Path(git).parent().parent();
    for (const std::string& path :
         Strings{git, prefix / "lib", prefix / "libexec", "/usr", "/bin", "/lib", "/lib64", "/nix/store", "/gnu/store",
                 "/home/linuxbrew/.linuxbrew", "/etc/ld.so.cache", "/dev/urandom"})
      allow(path, read | landlock::execute);
  }
  rules.enforce();
}

void confine_engine(const Reach& reach, const std::string& git) {
  if (reach.uses_git) Workbench::set_up(reach.bench);
  sys::must("forbid new privileges", ::prctl, PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  restrict_engines_files(reach, git);
  sys::confine_self(sys::engine_filter());
}

}  // namespace

void run_confined(const Reach& reach, const std::function<void(const std::string& git)>& work) {
  sys::set_descriptor_limit();
  const std::string git = reach.uses_git ? plan::find_trusted_program(reach.state_directory, "git").value_or("") : "";
  const auto confined = [&] {
    confine_engine(reach, git);
    work(git);
    return 0;
  };
  if (reach.has_other_users) {
    images::run_fully_mapped(planner::find_subordinate_ids(sys::HostFiles(), config::Caller::current()), confined);
    return;
  }
  const uid_t uid = ::geteuid();
  const gid_t gid = ::getegid();
  if (uid != 0) {
    sys::must("enter a user namespace", ::unshare, CLONE_NEWUSER);
    sys::map_identity(sys::open_file("/proc/self", O_PATH).get(), uid, gid, uid, gid);
  }
  confined();
}

}  // namespace hutch::changes
