#include <dirent.h>

#include "policy/planning.h"
#include "sys/error.h"
#include "sys/files.h"
#include "sys/glob.h"
#include "sys/mounts.h"
#include "sys/path.h"

// Without any capability, uid 0 still owns the system's files and the kernel's settings.
namespace hutch::policy {
namespace {

// The system directories that can't be id-mapped here.
Strings probe_disowning(const std::vector<MountStep>& steps) {
  Strings failed;
  sys::Fd mapping;
  for (const auto& step : steps) {
    if (step.label != "system") continue;
    try {
      if (!mapping) mapping = sys::make_disowning_namespace();
      sys::clone_disowned_tree(step.source, mapping.get());
    } catch (const sys::Error&) {
      failed.push_back(step.target);
    }
  }
  return failed;
}

}  // namespace

void hide_root_secrets(Planning& planning) {
  planning.root_owned = probe_disowning(planning.layout.steps());
  if (planning.root_owned.empty()) return;
  for (const char* pattern :
       {"/etc/*shadow*", "/etc/ssh/*_key", "/etc/ssl/private", "/etc/pki/tls/private", "/etc/sudoers*",
        "/etc/security/opasswd", "/etc/krb5.keytab", "/etc/letsencrypt", "/etc/wireguard", "/etc/credstore*",
        "/etc/NetworkManager/system-connections", "/etc/apt/auth.conf*", "/etc/kubernetes", "/etc/sssd"}) {
    for (const auto& path : sys::expand_glob(pattern)) {
      const Resolved secret = planning.resolver.resolve(path);
      const MountStep& holder = planning.layout.cover(secret.path);
      if (secret.exists() && holder.label == "system" && sys::contains(planning.root_owned, holder.target)) {
        planning.layout.hide(secret.path, secret.mode, "a root caller", false);
      }
    }
  }
  planning.note_unenforced(
      "root-files",
      "root's private files in " + sys::join(planning.root_owned, ", ") +
          " are readable, because these can't be id-mapped here; only well-known secrets are hidden",
      "run hutch as an ordinary user");
}

void disarm_root(Planning& planning, std::vector<MountStep>& steps) {
  for (auto& step : steps) step.disowned = step.label == "system" && !sys::contains(planning.root_owned, step.target);
  for (const auto& entry : sys::list_directory("/proc")) {
    const std::string path = "/proc/" + entry.name;
    if (entry.type == DT_LNK || sys::parse_number<int>(entry.name)) continue;
    const mode_t mode = planning.resolver.resolve(path).mode;
    const bool is_public = (mode & S_IROTH) != 0;
    steps.push_back({.kind = is_public ? MountStep::Kind::rebind : MountStep::Kind::hide,
                     .target = path,
                     .read_only = true,
                     .optional = true,
                     .mode = mode & S_IFMT,
                     .label = is_public ? "protect" : "hide",
                     .origin = "a root caller"});
  }
}

}  // namespace hutch::policy
