#include "planner/facts.h"

#include <linux/magic.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>
#include <sys/utsname.h>
#include <sys/vfs.h>
#include <sys/xattr.h>

#include <algorithm>

#include "settings/guarded_io.h"
#include "sys/error.h"
#include "sys/landlock.h"
#include "sys/mounts.h"
#include "sys/process.h"

namespace hutch::planner {
namespace {

sys::Paths probe_id_mapping(const sys::Paths& directories) {
  sys::Paths failed;
  sys::Fd mapping;
  for (const auto& directory : directories) {
    try {
      if (!mapping) mapping = sys::make_disowning_namespace();
      sys::clone_disowned_tree(directory, mapping.get());
    } catch (const sys::Error&) {
      failed.push_back(directory);
    }
  }
  return failed;
}

bool is_on_local_file_system(const sys::Path& path) {
  constexpr uint32_t zfs = 0x2FC12FC1;
  constexpr std::array<uint32_t, 6> types{EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC,
                                          F2FS_SUPER_MAGIC, TMPFS_MAGIC,     zfs};
  struct statfs system{};
  return ::statfs(path.c_str(), &system) == 0 && std::ranges::count(types, static_cast<uint32_t>(system.f_type)) > 0;
}

bool has_opaque_mark(const sys::Path& folder) {
  char mark = 0;
  return ::lgetxattr(folder.c_str(), "user.overlay.opaque", &mark, 1) == 1 && mark == 'y';
}

}  // namespace

Facts Facts::of_host(const sys::FileTree& files, const config::Caller& caller) {
  utsname system{};
  sys::must("read the host's name", ::uname, &system);
  struct sysinfo machine{};
  sys::must("read the size of the memory", ::sysinfo, &machine);
  cpu_set_t processors{};
  ::sched_getaffinity(0, sizeof processors, &processors);
  rlimit processes{};
  sys::must("read the limit on processes", ::getrlimit, RLIMIT_NPROC, &processes);
  return {.files = files,
          .caller = caller,
          .executable = sys::Path(sys::own_executable()),
          .host_name = system.nodename,
          .landlock_rights = sys::landlock::supported_rights(),
          .landlock_scopes = sys::landlock::supported_scopes(),
          .memory = uint64_t{machine.totalram} * machine.mem_unit,
          .processors = static_cast<uint64_t>(CPU_COUNT(&processors)),
          .process_limit = processes.rlim_cur,
          .now = sys::now_nanoseconds(CLOCK_REALTIME),
          .dates_folders = is_on_local_file_system,
          .find_cgroup = find_delegated_cgroup,
          .read_exactly = [](const sys::Path& file) { return settings::read_exactly(file); },
          .is_opaque = has_opaque_mark,
          .start_readers = [] { return ipc::Readers::confined(); },
          .find_unmappable = probe_id_mapping};
}

std::optional<sys::Path> find_delegated_cgroup(const Strings& controllers) {
  struct statfs system{};
  const bool unified = ::statfs("/sys/fs/cgroup", &system) == 0 && system.f_type == CGROUP2_SUPER_MAGIC;
  const sys::Path root(unified ? "/sys/fs/cgroup" : "/sys/fs/cgroup/unified");
  for (const auto& line : sys::split(sys::try_read_file("/proc/self/cgroup").value_or(""), '\n')) {
    if (!line.starts_with("0::")) continue;
    // A cgroup that holds processes can't have limited children, so ours usually goes beside the caller's.
    for (sys::Path at(root.text() + line.substr(3)); at.is_within(root); at = at.parent()) {
      if (::access(at.c_str(), W_OK) != 0 || ::access((at / "cgroup.procs").c_str(), W_OK) != 0) continue;
      const Strings enabled =
          sys::split(sys::trim(sys::try_read_file(at / "cgroup.subtree_control").value_or("")), ' ');
      if (std::ranges::all_of(controllers, [&](const auto& name) { return sys::contains(enabled, name); })) return at;
    }
  }
  return std::nullopt;
}

}  // namespace hutch::planner
