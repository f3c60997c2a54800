#include "bwrap/capabilities.h"

#include <algorithm>

#include "sys/error.h"
#include "sys/text.h"

namespace hutch::bwrap {

uint64_t capability_bits(const std::string& name) {
  const std::string lower = sys::lowercase(name);
  if (lower == "all") return UINT64_MAX;
  // In the kernel's order.
  const Strings names = sys::split(
      "chown dac_override dac_read_search fowner fsetid kill setgid setuid setpcap linux_immutable net_bind_service "
      "net_broadcast net_admin net_raw ipc_lock ipc_owner sys_module sys_rawio sys_chroot sys_ptrace sys_pacct "
      "sys_admin sys_boot sys_nice sys_resource sys_time sys_tty_config mknod lease audit_write audit_control "
      "setfcap mac_override mac_admin syslog wake_alarm block_suspend audit_read perfmon bpf checkpoint_restore",
      ' ');
  const auto found = std::ranges::find_if(names, [&](const auto& known) { return "cap_" + known == lower; });
  const size_t number = found != names.end() ? found - names.begin() : sys::parse_number<size_t>(name).value_or(64);
  if (number >= 64) throw sys::Error("unknown cap: " + name);
  return uint64_t{1} << number;
}

}  // namespace hutch::bwrap
