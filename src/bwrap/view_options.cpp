#include "bwrap/view_options.h"

#include <algorithm>

#include "sys/error.h"
#include "sys/files.h"
#include "sys/path.h"

namespace hutch::bwrap {

using Kind = plan::MountStep::Kind;

sys::Path source_path(const std::string& path) {
  auto real = sys::real_path(path);
  if (!real) sys::fail("find source path " + path);
  return sys::Path(*real);
}

void ViewOptions::add(Step step, const std::string& target) {
  step.target = sys::Path(target);
  step.parent_mode = 0700;
  steps_.push_back(std::move(step));
}

void ViewOptions::add_with_mode(Step step, const std::string& target, mode_t default_mode) {
  add(std::move(step), target);
  Step& added = steps_.back();
  added.mode = std::exchange(next_mode, {}).value_or(default_mode);
  // Directories made on the way are open to whoever the result is open to.
  if ((added.mode & S_IRWXG) != 0) added.parent_mode |= S_IRGRP | S_IXGRP;
  if ((added.mode & S_IRWXO) != 0) added.parent_mode |= S_IROTH | S_IXOTH;
}

void ViewOptions::bind(const std::string& source, const std::string& target, bool read_only, bool devices,
                       bool optional) {
  if (optional && !sys::real_path(source) && errno == ENOENT) return;
  add({.source = source_path(source), .read_only = read_only, .devices = devices}, target);
}

void ViewOptions::bind_descriptor(int fd, const std::string& target, bool read_only) {
  // The descriptor's mount belongs to the old namespace, so it is found again by name, and checked.
  bind(sys::descriptor_path(fd), target, read_only, false, false);
  const sys::Stat status = sys::stat_of(fd);
  steps_.back().source_identity = {status.st_dev, status.st_ino};
}

void ViewOptions::overlay(Step step, const std::string& target, size_t least_layers, const std::string& option) {
  if (next_layers.size() < least_layers)
    throw sys::Error(sys::format("{} requires at least {} --overlay-src", option, least_layers == 1 ? "one" : "two"));
  step.kind = Kind::overlay;
  step.layers = std::exchange(next_layers, {});
  std::ranges::reverse(step.layers);
  add(std::move(step), target);
}

void ViewOptions::tmpfs(const std::string& target) {
  add_with_mode({.kind = Kind::tmpfs, .size = std::exchange(next_size, {}).value_or(0)}, target, 0755);
}

void ViewOptions::dev(const std::string& target) {
  const auto link = [&](const char* name, const std::string& to) {
    add({.kind = Kind::symlink, .content = to}, sys::format("{}/{}", target, name));
  };
  add({.kind = Kind::tmpfs}, target);
  for (const std::string name : {"null", "zero", "full", "random", "urandom", "tty"})
    add({.source = sys::Path("/dev") / name, .devices = true}, sys::format("{}/{}", target, name));
  link("stdin", "/proc/self/fd/0");
  link("stdout", "/proc/self/fd/1");
  link("stderr", "/proc/self/fd/2");
  link("fd", "/proc/self/fd");
  link("core", "/proc/kcore");
  link("ptmx", "pts/ptmx");
  add({.kind = Kind::directory}, target + "/shm");
  add({.kind = Kind::devpts}, target + "/pts");
  if (const char* terminal = ::isatty(STDOUT_FILENO) != 0 ? ::ttyname(STDOUT_FILENO) : nullptr)
    bind(terminal, target + "/console", false, true, true);
}

void ViewOptions::check_nothing_pending(bool mode_may_wait, bool size_may_wait, bool layers_may_wait) const {
  if (next_mode && !mode_may_wait) throw sys::Error("--perms must be followed by an option that creates a file");
  if (next_size && !size_may_wait) throw sys::Error("--size must be followed by --tmpfs");
  if (!next_layers.empty() && !layers_may_wait) {
    throw sys::Error(
        "--overlay-src must be followed by another --overlay-src or one of --overlay, --tmp-overlay, or --ro-overlay");
  }
}

plan::View ViewOptions::finish(bool own_pids) {
  plan::View view{.follow_links = true, .follow_host_mounts = true};
  const bool brings_own_root =
      !steps_.empty() && steps_[0].target.is_root() && (steps_[0].kind == Kind::bind || steps_[0].kind == Kind::tmpfs);
  if (!brings_own_root) view.steps.push_back({.kind = Kind::tmpfs, .target = sys::Path("/")});
  for (auto& step : steps_) {
    const bool is_proc = step.kind == Kind::proc;
    const sys::Path target = step.target;
    view.steps.push_back(is_proc && !own_pids ? Step{.target = target, .source = sys::Path("/proc")} : std::move(step));
    for (const std::string& name : is_proc ? Strings{"sys", "sysrq-trigger", "irq", "bus"} : Strings{}) {
      // Root could change the kernel through these without any capability.
      const bool exposed = ::access(("/proc/" + name).c_str(), W_OK) == 0 || (name == "sys" && ::geteuid() == 0);
      if (exposed) view.steps.push_back({.kind = Kind::rebind, .target = target / name, .read_only = true});
    }
  }
  return view;
}

}  // namespace hutch::bwrap
