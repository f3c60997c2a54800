#include "gateway/confine.h"

#include <sys/prctl.h>

#include "sys/error.h"
#include "sys/files.h"
#include "sys/landlock.h"
#include "sys/path.h"
#include "sys/process.h"
#include "sys/seccomp.h"

namespace hutch::gateway {
namespace {

namespace landlock = sys::landlock;

void restrict_files(uint64_t supported) {
  landlock::Ruleset rules(supported, landlock::supported_scopes());
  const auto allow = [&](const std::string& directory, uint64_t rights) {
    const sys::Fd found = sys::try_open(AT_FDCWD, directory, O_PATH | O_DIRECTORY);
    if (found && (rights & supported) != 0) rules.allow(found.get(), rights & supported, directory);
  };
  constexpr uint64_t read = landlock::read_file | landlock::read_directory;
  for (const char* directory : {"/etc", "/usr", "/lib", "/lib64", "/nix/store"}) allow(directory, read);
  allow(sys::parent_path(sys::real_path("/etc/resolv.conf").value_or("/etc/resolv.conf")), read);
  allow("/etc/ssl/certs", read);  // On some systems it is a link into /var/lib.
  allow(sys::get_env("SSL_CERT_DIR").value_or("/etc"), read);
  for (const char* service : {"/run/nscd", "/run/systemd/resolve", "/run/avahi-daemon", "/var/lib/sss/pipes"})
    allow(service, read | landlock::resolve_unix);
  rules.enforce();
}

}  // namespace

void confine_gateway() {
  sys::must("forbid new privileges", ::prctl, PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  sys::must("hide the gateway's memory", ::prctl, PR_SET_DUMPABLE, 0, 0, 0, 0);
  if (const uint64_t supported = landlock::supported_rights()) restrict_files(supported);
  sys::load_filter(sys::gateway_filter());
}

}  // namespace hutch::gateway
