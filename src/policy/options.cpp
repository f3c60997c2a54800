#include "policy/options.h"

#include <array>

namespace hutch::policy {

std::span<const Option> policy_options() {
  using enum Option::Type;
  // clang-format off
  static constexpr auto table_of_options = std::to_array<Option>({
    {"profile", "profile", list, "NAME|FILE", "apply a profile", 'p'},
    {"project", "project", scalar, "DIR", "the project; default: the current directory", 'C'},
    {"project-mode", "files.project", scalar, "MODE", "rw, ro, draft or none"},
    {"draft", "draft", boolean, "", "keep changes to the project aside for review"},
    {"", "files.view", scalar, "", ""},
    {"ro", "files.ro", list, "PATH", "grant a path, read-only"},
    {"rw", "files.rw", list, "PATH", "grant a path, writable"},
    {"state", "files.state", list, "PATH", "a private directory that is kept between runs"},
    {"hide", "files.hide", list, "PATH", "make a path unreadable and unwritable"},
    {"protect", "files.protect", list, "PATH", "keep a path from being changed or replaced"},
    {"unhide", "files.unhide", list, "PATH", "lift a profile's hide entry"},
    {"unprotect", "files.unprotect", list, "PATH", "lift a profile's protect entry"},
    {"socket", "files.sockets", list, "PATH", "grant one host socket"},
    {"socket-at", "socket_at", list, "INSIDE=PATH", "grant one host socket at another path"},
    {"device", "files.devices", list, "PATH", "grant one device node"},
    {"", "files.generate", table, "", ""},
    {"", "git.protect", boolean, "", ""},
    {"env", "env.pass", list, "NAME[=VALUE]", "pass or set an environment variable"},
    {"", "env.set", table, "", ""},
    {"allow", "network.allow", list, "HOST[:PORT]", "allow a host; without a port, 80 and 443"},
    {"deny", "network.deny", list, "HOST[:PORT]", "deny a host, whatever allows it"},
    {"allow-address", "network.allow_addresses", list, "CIDR", "let allowed names resolve to a non-public range"},
    {"host-port", "network.host_ports", list, "PORT", "reach the host's localhost:PORT"},
    {"publish", "network.publish", list, "[HOST_PORT:]PORT", "offer an inside port on the host's 127.0.0.1"},
    {"host-network", "network.host", boolean, "", "share the host's network"},
    {"net-log", "network.log", scalar, "FILE", "append a JSON line per connection"},
    {"timeout", "limits.timeout", scalar, "TIME", "end the run after 90s, 10m, ..."},
    {"memory", "limits.memory", scalar, "SIZE", "limit memory to 512M, 4GiB, ..."},
    {"pids", "limits.pids", scalar, "N", "limit processes and threads"},
    {"cpus", "limits.cpus", scalar, "N", "limit processor use"},
    {"tmp-size", "limits.tmp_size", scalar, "SIZE", "limit each private directory, such as /tmp"},
    {"nested", "process.nested", boolean, "", "permit user namespaces inside"},
    {"containers", "process.containers", boolean, "", "provide a private container engine"},
    {"exec-wrapper", "exec_wrapper", scalar, "FILE", "start every command through this program"},
    {"exec-killer", "exec_killer", scalar, "FILE", "cancel commands through this program"},
    {"name", "name", scalar, "NAME", "name the sandbox, or its draft"},
    {"report", "report", scalar, "FILE", "write a JSON report at the end"},
  });
  // clang-format on
  return table_of_options;
}

}  // namespace hutch::policy
