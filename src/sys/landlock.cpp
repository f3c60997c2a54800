#include "sys/landlock.h"

#include <linux/landlock.h>
#include <sys/syscall.h>

#include "sys/error.h"

namespace hutch::sys::landlock {
namespace {

long abi() {
  const long version = attempt(::syscall, SYS_landlock_create_ruleset, nullptr, 0, LANDLOCK_CREATE_RULESET_VERSION);
  // These say that there is no Landlock. Any other failure must not pass for that.
  if (version == -1 && errno != ENOSYS && errno != EOPNOTSUPP && errno != EPERM) fail("probe Landlock");
  return version;
}

}  // namespace

uint64_t supported_rights() {
  const long version = abi();
  int count = version >= 1 ? 13 : 0;
  for (const int version_with_one_more : {2, 3, 5, 9}) count += version >= version_with_one_more ? 1 : 0;
  return (uint64_t{1} << count) - 1;
}

uint64_t supported_scopes() { return abi() >= 6 ? scope_abstract_sockets | scope_signals : 0; }

uint64_t supported_connections() { return abi() >= 4 ? 1 << 1 : 0; }

Ruleset::Ruleset(uint64_t handled_rights, uint64_t scopes, uint64_t connections) {
  const struct {
    uint64_t files;
    uint64_t network;
    uint64_t scopes;
  } handled{.files = handled_rights, .network = connections, .scopes = scopes};
  ruleset_ = Fd(must("create a Landlock ruleset", ::syscall, SYS_landlock_create_ruleset, &handled, sizeof handled, 0));
}

void Ruleset::allow(int beneath, uint64_t rights, const std::string& name) {
  const landlock_path_beneath_attr rule{.allowed_access = rights, .parent_fd = beneath};
  must("add a Landlock rule for " + name, ::syscall, SYS_landlock_add_rule, ruleset_.get(), LANDLOCK_RULE_PATH_BENEATH,
       &rule, 0);
}

void Ruleset::enforce() { must("enforce Landlock", ::syscall, SYS_landlock_restrict_self, ruleset_.get(), 0); }

}  // namespace hutch::sys::landlock
