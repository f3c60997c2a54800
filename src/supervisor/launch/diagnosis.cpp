#include "supervisor/launch/diagnosis.h"

#include "sys/files.h"

namespace hutch::supervisor {
namespace {

bool has(const std::string& text, std::string_view part) { return text.find(part) != std::string::npos; }

std::optional<Diagnosis> diagnose_namespaces(int code, const HostReader& read) {
  const auto setting = [&](const std::string& name) { return std::string(sys::trim(read("/proc/sys/" + name))); };
  for (const std::string kind : {"user", "mnt", "pid", "net", "ipc", "uts", "cgroup"}) {
    if (setting(sys::format("user/max_{}_namespaces", kind)) == "0") {
      return Diagnosis{sys::format("user.max_{}_namespaces is 0", kind),
                       sys::format("run `sudo sysctl -w user.max_{}_namespaces=15000`", kind)};
    }
  }
  if (code == ENOSPC) {
    return Diagnosis{"a limit on the number or depth of namespaces is reached",
                     "end some sandboxes, or raise the user.max_*_namespaces sysctls"};
  }
  if (setting("kernel/unprivileged_userns_clone") == "0") {
    return Diagnosis{"kernel.unprivileged_userns_clone is 0",
                     "run `sudo sysctl -w kernel.unprivileged_userns_clone=1`"};
  }
  if (code == EPERM && has(read("/proc/self/status"), "Seccomp:\t2")) {
    return Diagnosis{"a seccomp filter around hutch, such as Docker's, forbids user namespaces",
                     "start the container with `--security-opt seccomp=unconfined --security-opt "
                     "systempaths=unconfined`, or an outer hutch with --nested"};
  }
  if (code == EINVAL) {
    return Diagnosis{"this kernel was built without a namespace that hutch needs",
                     "use a kernel with CONFIG_USER_NS and the other namespaces"};
  }
  if (code == EPERM) {
    return Diagnosis{"user namespaces are refused here, as they are in a chroot",
                     "run hutch outside the chroot, or ask the administrator to permit them"};
  }
  return std::nullopt;
}

}  // namespace

std::string read_host_file(const std::string& path) { return sys::try_read_file(path).value_or(""); }

std::optional<Diagnosis> diagnose(const sys::Error& error, const HostReader& read) {
  const sys::Fault fault = error.fault();
  const bool refused = error.code() == EPERM || error.code() == EACCES;
  if (has(read("/proc/sys/kernel/osrelease"), "Microsoft")) {
    return Diagnosis{"WSL 1 has no Linux namespaces", "convert the distribution with `wsl --set-version NAME 2`"};
  }
  const bool needs_capability = fault != sys::Fault::other && fault != sys::Fault::exec;
  if (refused && needs_capability && sys::trim(read("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")) == "1") {
    return Diagnosis{"AppArmor restricts user namespaces, as on Ubuntu 24.04",
                     "load a profile for hutch (see share/hutch/apparmor in its install), or run `sudo sysctl -w "
                     "kernel.apparmor_restrict_unprivileged_userns=0`"};
  }
  if (fault == sys::Fault::namespaces) return diagnose_namespaces(error.code(), read);
  if (refused && fault == sys::Fault::mount_proc) {
    return Diagnosis{"parts of /proc are covered, as in a Docker container, so the kernel refuses a fresh one",
                     "start the container with `--security-opt systempaths=unconfined`"};
  }
  if (fault == sys::Fault::mount_overlay) {
    return Diagnosis{
        "a draft needs unprivileged overlayfs, a project with no mounts inside it, and a state directory on a local "
        "file system other than overlayfs",
        "load the overlay module, or point XDG_STATE_HOME at ext4, XFS or Btrfs"};
  }
  if (error.code() == ENOSYS) {
    return Diagnosis{"this kernel lacks a system call that hutch needs, or a filter hides it",
                     "use Linux 5.12 or newer"};
  }
  return std::nullopt;
}

sys::Error with_diagnosis(const sys::Error& error) {
  const auto found = diagnose(error);
  return found ? sys::Error(sys::format("{}: {}; {}", error.what(), found->cause, found->remedy), error.code(),
                            error.fault())
               : error;
}

}  // namespace hutch::supervisor
