#include "planner/files/base_view.h"

#include <dirent.h>

#include "planner/files/layout.h"

namespace hutch::planner {
namespace {

using Kind = MountStep::Kind;

class BaseViewBuilder {
 public:
  BaseViewBuilder(const Policy& policy, const Facts& facts)
      : policy_(policy),
        facts_(facts),
        files_(facts.files),
        caller_(facts.caller),
        origin_(Origin::profile(policy.base)) {}

  void show_system() {
    add_empty(Path("/"));
    for (const auto& entry : files_.list("/")) {
      if (entry.type == DT_LNK) add_link(entry.name, files_.inspect(Path(entry.name)).target);
      if (entry.type == DT_DIR && (entry.name == "bin" || entry.name == "sbin" || entry.name.starts_with("lib")))
        add_system("/" + entry.name);
    }
    for (const char* path : {"/usr", "/etc", "/opt", "/nix/store", "/nix/var/nix/profiles", "/run/current-system"})
      add_system(path);
  }

  void show_image(const MountStep& root) {
    add({root});
    add_empty(Path("/sys"));
    if (root.read_only) {
      add_empty(Path("/run"));
    } else {
      add({temporary_step(policy_, facts_, Path("/run"), 0755, origin_)});
    }
  }

  void show_host() {
    const Strings emptied{"/run", "/var", "/home", "/root", "/mnt", "/media", "/srv", "/sys"};
    if (caller_.uid == 0) {
      show_host_piecemeal(emptied);
    } else {
      add({host_step(Path("/"), true, Purpose::system, origin_)});
    }
    for (const auto& path : emptied) {
      if (const Resolved directory = files_.resolve(path); directory.is_directory()) add_empty(directory.path);
    }
    add_link("/var/run", "../run");
    add_system("/run/current-system");
  }

  void add_proc_and_dev() {
    add({{.kind = Kind::proc, .target = Path("/proc"), .purpose = Purpose::temporary, .origin = origin_}});
    add_empty(Path("/dev"));
    for (const char* name : {"null", "zero", "full", "random", "urandom", "tty"}) {
      MountStep device = host_step(Path("/dev") / name, true, Purpose::standard_device, origin_);
      device.devices = true;
      add({std::move(device)});
    }
    add({{.kind = Kind::devpts, .target = Path("/dev/pts"), .purpose = Purpose::temporary, .origin = origin_},
         temporary_step(policy_, facts_, Path("/dev/shm"), 01777, origin_)});
    add_link("/dev/ptmx", "pts/ptmx");
    add_link("/dev/fd", "/proc/self/fd");
    add_link("/dev/stdin", "/proc/self/fd/0");
    add_link("/dev/stdout", "/proc/self/fd/1");
    add_link("/dev/stderr", "/proc/self/fd/2");
  }

  // Runtimes size their thread pools and heaps from these. Serial numbers and network addresses are elsewhere in /sys.
  void add_hardware() {
    if (policy_.process.containers) return;  // It has a sysfs of its own.
    // Root could read kernel addresses beside the counts, and sysfs can't be id-mapped.
    const Strings paths = caller_.uid == 0 ? Strings{"devices/system/cpu/online", "devices/system/cpu/possible",
                                                     "devices/system/cpu/present"}
                                           : Strings{"devices/system/cpu", "devices/system/node", "kernel/mm"};
    for (const auto& below : paths) {
      const Path path = Path("/sys") / below;
      if (files_.inspect(path).error == 0) add({host_step(path, true, Purpose::hardware, origin_)});
    }
  }

  Path add_private_directories() {
    for (const char* path : {"/tmp", "/var/tmp"}) add_private(path, 01777);
    if (policy_.is_guest) {
      const Resolved homes = files_.resolve("/home");
      add_links(steps, homes.links, origin_);
      return homes.path / plan::guest_name;
    }
    const Resolved home = files_.resolve(caller_.home);
    // Service accounts have homes such as /, /bin or /nonexistent, which can't be made private.
    const MountStep& holder = layout_.cover(home.path);
    const bool unusable = home.path.is_root() || holder.target == home.path || home.path.is_within(Path("/usr")) ||
                          (!home.is_directory() && layout_.shows_host(home.path));
    const bool emptied = !home.path.is_root() && holder.purpose == Purpose::empty && holder.layers.empty();
    return add_private(unusable && !emptied ? "/tmp/home" : caller_.home.text(), 0700);
  }

  Steps steps;

 private:
  void add(const Steps& more) {
    layout_.add(more);
    steps.insert(steps.end(), more.begin(), more.end());
  }

  // Root's view is id-mapped, which / as a whole can't be: it holds /proc, /sys and /dev.
  void show_host_piecemeal(const Strings& emptied) {
    add_empty(Path("/"));
    for (const auto& entry : files_.list("/")) {
      const Path path(entry.name);
      if (entry.type == DT_LNK) {
        add_link(path, files_.inspect(path).target);
      } else if (!sys::contains(emptied, path) && (entry.type == DT_DIR || entry.type == DT_REG)) {
        add_system(path);
      }
    }
  }

  void add_system(std::string_view path) {
    const Resolved resolved = files_.resolve(path);
    if (!resolved.exists()) return;
    add_links(steps, resolved.links, origin_);
    if (!layout_.shows_host(resolved.path)) add({host_step(resolved.path, true, Purpose::system, origin_)});
  }

  void add_empty(const Path& path) {
    add({{.kind = Kind::tmpfs, .target = path, .read_only = true, .purpose = Purpose::empty, .origin = origin_}});
  }

  void add_link(std::string_view path, const std::string& target) { add_links(steps, {{Path(path), target}}, origin_); }

  Path add_private(std::string_view path, mode_t mode) {
    const Resolved resolved = files_.resolve(path);
    add_links(steps, resolved.links, origin_);
    add({temporary_step(policy_, facts_, resolved.path, mode, origin_)});
    return resolved.path;
  }

  const Policy& policy_;
  const Facts& facts_;
  const sys::FileTree& files_;
  const config::Caller& caller_;
  Origin origin_;
  Layout layout_;  // Of the mounts so far.
};

}  // namespace

MountStep temporary_step(const Policy& policy, const Facts& facts, const Path& path, mode_t mode, Origin origin) {
  // Together they take at most half of the memory. An engine unpacks images in /var/tmp.
  const bool is_main = path == Path("/tmp") || (path == Path("/var/tmp") && policy.process.containers);
  const uint64_t parts = is_main ? 4 : mode == 0700 ? 8 : mode == 01777 ? 16 : 64;
  return {.kind = Kind::tmpfs,
          .target = path,
          .mode = mode,
          .size = policy.limits.tmp_size != 0 ? policy.limits.tmp_size
                                              : facts.memory / parts / sys::mebibyte * sys::mebibyte,
          .purpose = Purpose::temporary,
          .origin = std::move(origin)};
}

Steps plan_host_system(const Policy& policy, const Facts& facts) {
  BaseViewBuilder view(policy, facts);
  view.show_system();
  return Layout(view.steps).steps();
}

BaseView plan_base_view(const Policy& policy, const Facts& facts, const MountStep* image) {
  BaseViewBuilder view(policy, facts);
  if (image != nullptr) {
    view.show_image(*image);
  } else if (policy.files.view == config::ViewKind::host) {
    view.show_host();
  } else {
    view.show_system();
  }
  view.add_proc_and_dev();
  view.add_hardware();
  Path home = view.add_private_directories();
  return {.steps = std::move(view.steps), .home = std::move(home)};
}

}  // namespace hutch::planner
