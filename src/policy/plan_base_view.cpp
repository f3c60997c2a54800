#include <dirent.h>

#include "policy/planning.h"
#include "policy/quantities.h"
#include "sys/files.h"
#include "sys/path.h"

namespace hutch::policy {
namespace {

using Kind = MountStep::Kind;

class BaseView {
 public:
  explicit BaseView(Planning& planning)
      : planning_(planning), layout_(planning.layout), origin_("profile " + planning.policy.base) {}

  void show_system() {
    add_empty("/");
    for (const auto& entry : sys::list_directory("/")) {
      const std::string path = "/" + entry.name;
      if (entry.type == DT_LNK) add_link(path, sys::read_link(path).value_or(""));
      if (entry.type == DT_DIR && (path == "/bin" || path == "/sbin" || path.starts_with("/lib"))) add_system(path);
    }
    for (const char* path : {"/usr", "/etc", "/opt", "/nix/store", "/nix/var/nix/profiles", "/run/current-system"})
      add_system(path);
  }

  void show_host() {
    const Strings emptied{"/run", "/var", "/home", "/root", "/mnt", "/media", "/srv", "/sys"};
    if (planning_.caller.uid == 0) {
      show_host_piecemeal(emptied);
    } else {
      layout_.place(host_step("/", true, "system", origin_));
    }
    for (const auto& path : emptied) {
      const Resolved directory = planning_.resolver.resolve(path);
      if (!S_ISDIR(directory.mode)) continue;
      add_empty(directory.path);
    }
    add_link("/var/run", "../run");
    add_system("/run/current-system");
  }

  void add_private_directories() {
    for (const char* path : {"/tmp", "/var/tmp"}) add_private(path, 01777);
    const std::string& home = planning_.caller.home;
    const Resolved resolved = planning_.resolver.resolve(home);
    // Service accounts have homes such as /, /bin or /nonexistent, which can't be made private.
    const bool unusable = resolved.path == "/" || layout_.cover(resolved.path).target == resolved.path ||
                          sys::is_within(resolved.path, "/usr") ||
                          (!S_ISDIR(resolved.mode) && layout_.shows_host(resolved.path));
    const bool emptied = resolved.path != "/" && layout_.cover(resolved.path).label == "empty";
    planning_.home = add_private(unusable && !emptied ? "/tmp/home" : home, 0700);
  }

  void add_proc_and_dev() {
    layout_.place({.kind = Kind::proc, .target = "/proc", .label = "private", .origin = origin_});
    add_empty("/dev");
    for (const char* name : {"null", "zero", "full", "random", "urandom", "tty"}) {
      MountStep device = host_step(std::string("/dev/") + name, true, "device", origin_);
      device.devices = true;
      layout_.place(std::move(device));
    }
    layout_.place({.kind = Kind::devpts, .target = "/dev/pts", .label = "private", .origin = origin_});
    layout_.place(private_step("/dev/shm", 01777));
    add_link("/dev/ptmx", "pts/ptmx");
    add_link("/dev/fd", "/proc/self/fd");
    add_link("/dev/stdin", "/proc/self/fd/0");
    add_link("/dev/stdout", "/proc/self/fd/1");
    add_link("/dev/stderr", "/proc/self/fd/2");
  }

 private:
  // Root's view is id-mapped, which / as a whole can't be: it holds /proc, /sys and /dev.
  void show_host_piecemeal(const Strings& emptied) {
    add_empty("/");
    for (const auto& entry : sys::list_directory("/")) {
      const std::string path = "/" + entry.name;
      if (entry.type == DT_LNK) {
        add_link(path, sys::read_link(path).value_or(""));
      } else if (!sys::contains(emptied, path) && (entry.type == DT_DIR || entry.type == DT_REG)) {
        add_system(path);
      }
    }
  }

  void add_system(const std::string& path) {
    const Resolved resolved = planning_.resolver.resolve(path);
    if (!resolved.exists()) return;
    layout_.add_links(resolved.links, origin_);
    if (!layout_.shows_host(resolved.path)) layout_.place(host_step(resolved.path, true, "system", origin_));
  }

  void add_empty(const std::string& path) {
    layout_.place({.kind = Kind::tmpfs, .target = path, .read_only = true, .label = "empty", .origin = origin_});
  }

  void add_link(const std::string& path, const std::string& target) {
    layout_.add_links({{.path = path, .target = target}}, origin_);
  }

  [[nodiscard]] MountStep private_step(const std::string& path, mode_t mode) const {
    return {.kind = Kind::tmpfs,
            .target = path,
            .mode = mode,
            .size = planning_.plan.limits.tmp_size,
            .label = "private",
            .origin = origin_};
  }

  std::string add_private(const std::string& path, mode_t mode) {
    const Resolved resolved = planning_.resolver.resolve(path);
    layout_.add_links(resolved.links, origin_);
    layout_.place(private_step(resolved.path, mode));
    return resolved.path;
  }

  Planning& planning_;
  Layout& layout_;
  std::string origin_;
};

}  // namespace

void plan_base_view(Planning& planning) {
  BaseView view(planning);
  const auto setting = planning.policy.scalar("files.view");
  if (!setting || setting->value == "system") {
    view.show_system();
  } else if (setting->value == "host") {
    view.show_host();
  } else {
    refuse_value(*setting, "system or host");
  }
  view.add_proc_and_dev();
  view.add_private_directories();
}

}  // namespace hutch::policy
