#include "planner/files/root_caller.h"

#include <dirent.h>

#include <algorithm>

#include "sys/glob.h"

namespace hutch::planner {
namespace {

Origin root_origin() { return Origin::hutch("a root caller"); }

// In the system directories that stay root's.
Restrictions well_known_secrets(const Site& site, const Layout& layout, const sys::Paths& root_owned) {
  Restrictions secrets;
  for (const char* pattern :
       {"/etc/*shadow*", "/etc/ssh/*_key", "/etc/ssl/private", "/etc/pki/tls/private", "/etc/sudoers*",
        "/etc/security/opasswd", "/etc/krb5.keytab", "/etc/letsencrypt", "/etc/wireguard", "/etc/credstore*",
        "/etc/NetworkManager/system-connections", "/etc/apt/auth.conf*", "/etc/kubernetes", "/etc/sssd"}) {
    for (const auto& path : root_owned.empty() ? sys::Paths{} : sys::expand_glob(site.files, pattern)) {
      const Resolved secret = site.files.resolve(path);
      const MountStep& holder = layout.cover(secret.path);
      if (secret.exists() && holder.purpose == Purpose::system && std::ranges::count(root_owned, holder.target) > 0)
        secrets.hidden.push_back({secret.path, secret.mode, root_origin()});
    }
  }
  return secrets;
}

void lock_proc(const Site& site, Steps& steps) {
  for (const auto& entry : site.files.list("/proc")) {
    if (entry.type == DT_LNK || sys::parse_number<int>(entry.name)) continue;
    const Path path = Path("/proc") / entry.name;
    const mode_t mode = site.files.inspect(path).mode;
    const bool is_public = (mode & S_IROTH) != 0;
    steps.push_back({.kind = is_public ? MountStep::Kind::rebind : MountStep::Kind::hide,
                     .target = path,
                     .read_only = true,
                     .optional = true,
                     .mode = mode & S_IFMT,
                     .purpose = is_public ? Purpose::protect : Purpose::hide,
                     .origin = root_origin()});
  }
}

}  // namespace

Steps steps_for_root(const Site& site, const Layout& layout, Notes& notes) {
  sys::Paths system;
  for (const MountStep* step : layout.mounts_within(Path("/"))) {
    if (step->purpose == Purpose::system) system.push_back(step->target);
  }
  const sys::Paths root_owned = site.facts.find_unmappable(system);
  if (!root_owned.empty()) {
    notes.unenforced.push_back({"root-files",
                                sys::format("root's private files in {} are readable, because these can't be id-mapped "
                                            "here; only well-known secrets are hidden",
                                            sys::join(Strings(root_owned.begin(), root_owned.end()), ", ")),
                                "run hutch as an ordinary user"});
  }
  Steps steps = layout.restricted(well_known_secrets(site, layout, root_owned)).steps();
  for (auto& step : steps)
    step.disowned = step.purpose == Purpose::system && std::ranges::count(root_owned, step.target) == 0;
  lock_proc(site, steps);
  return steps;
}

}  // namespace hutch::planner
