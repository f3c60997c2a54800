#include "supervisor/launch/cgroup.h"

#include <dirent.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include <algorithm>
#include <cmath>

#include "plan/names.h"
#include "sys/error.h"
#include "sys/files.h"

namespace hutch::supervisor {

Cgroup::Cgroup(const plan::Limits& limits) : path_(limits.cgroup_parent / plan::generate_name("hutch")) {
  try {
    sys::make_directories(path_ + "/run", 0755);
    set_limits(limits);
  } catch (const sys::Error&) {
    remove_cgroup(path_);
    throw;
  }
}

Cgroup::~Cgroup() { remove_cgroup(path_); }

void Cgroup::set_limits(const plan::Limits& limits) const {
  if (limits.memory != 0) {
    sys::write_to(path_ + "/memory.max", std::to_string(limits.memory));
    if (sys::try_lstat(path_ + "/memory.swap.max")) sys::write_to(path_ + "/memory.swap.max", "0");
  }
  if (limits.pids != 0 && !limits.pids_by_rlimit)
    sys::write_to(path_ + "/pids.max", std::to_string(limits.pids + 1));  // Init counts too.
  constexpr int period = 100'000;
  if (limits.cpus != 0) {
    sys::write_to(path_ + "/cpu.max", sys::format("{} {}", std::llround(limits.cpus * period), period));
  }
}

void Cgroup::admit(pid_t init) const { sys::write_to(path_ + "/run/cgroup.procs", std::to_string(init)); }

plan::Limit Cgroup::limit_reached() const {
  const auto counted = [&](const std::string& file, const std::string& event) {
    const Strings lines = sys::split(sys::try_read_file(sys::format("{}/{}", path_, file)).value_or(""), '\n');
    return std::ranges::any_of(lines,
                               [&](const auto& line) { return line.starts_with(event + " ") && line != event + " 0"; });
  };
  if (counted("memory.events", "oom_kill")) return plan::Limit::memory;
  return counted("pids.events", "max") ? plan::Limit::pids : plan::Limit::none;
}

void remove_cgroup(const std::string& path) {
  struct statfs system{};
  if (::statfs(path.c_str(), &system) != 0 || system.f_type != CGROUP2_SUPER_MAGIC) return;
  for (const auto& entry : sys::try_list_directory(path)) {
    if (entry.type == DT_DIR) remove_cgroup(sys::format("{}/{}", path, entry.name));
  }
  ::rmdir(path.c_str());
}

}  // namespace hutch::supervisor
