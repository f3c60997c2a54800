#include <sys/utsname.h>

#include <algorithm>

#include "policy/planning.h"
#include "policy/quantities.h"
#include "sys/files.h"
#include "sys/path.h"

// Files that programs expect, where the host's would mislead them inside.
namespace hutch::policy {
namespace {

// Stands in for a system file, unless the user made it writable or hid it.
void replace_system_file(Planning& planning, const std::string& path, std::string content) {
  const Resolved directory = planning.resolver.resolve(sys::parent_path(path));
  const std::string entry = sys::join_path(directory.path, sys::base_name(path));
  if (!planning.layout.can_write_host(entry)) planning.layout.generate(entry, std::move(content), "hutch itself");
}

void generate_name_service(Planning& planning) {
  const Resolved resolver = planning.resolver.resolve("/etc/resolv.conf");
  if (!planning.plan.network.isolated) {
    if (resolver.exists() && !planning.layout.shows_host(resolver.path)) {
      replace_system_file(planning, "/etc/resolv.conf", sys::try_read_file(resolver.path).value_or(""));
    }
    return;
  }
  replace_system_file(planning, "/etc/resolv.conf",
                      "nameserver " + sys::Address::v4(protocol::gateway_address).text() + "\nsearch .\n");
  // The host's own entries would send clients to addresses that don't exist inside.
  utsname system{};
  ::uname(&system);
  replace_system_file(planning, "/etc/hosts",
                      "127.0.0.1 localhost\n::1 ip6-localhost\n127.0.1.1 " + std::string(system.nodename) + "\n");
}

// ssh refuses an included file unless it belongs to root or the user, and root is "nobody" inside.
void copy_ssh_includes(Planning& planning) {
  const std::string directory = "/etc/ssh/ssh_config.d";
  if (::access(directory.c_str(), R_OK) != 0) return;
  for (const auto& entry : sys::list_directory(directory)) {
    const Resolved file = planning.resolver.resolve(sys::join_path(directory, entry.name));
    if (!S_ISREG(file.mode) || (file.mode & S_IROTH) == 0 || !planning.layout.shows_host(file.path)) continue;
    if (auto text = sys::try_read_file(file.path)) replace_system_file(planning, file.path, std::move(*text));
  }
}

void add_account(Planning& planning) {
  const Caller& caller = planning.caller;
  if (caller.in_passwd || caller.user.find_first_of(":\n") != std::string::npos) return;
  replace_system_file(planning, "/etc/passwd",
                      caller.user + ":x:" + std::to_string(caller.uid) + ":" + std::to_string(caller.gid) +
                          "::" + planning.home + ":/bin/sh\n" + sys::try_read_file("/etc/passwd").value_or(""));
}

// Fills in ${NAME} from the variables set inside; nothing if one of them is not.
std::optional<std::string> with_variables(std::string text, const std::vector<protocol::Variable>& environment) {
  for (size_t at = text.find("${"); at != std::string::npos; at = text.find("${", at)) {
    const size_t end = text.find('}', at);
    const auto variable = std::ranges::find(environment, text.substr(at + 2, end - at - 2), &protocol::Variable::name);
    if (end == std::string::npos || variable == environment.end()) return std::nullopt;
    text.replace(at, end - at + 1, variable->value);
    at += variable->value.size();
  }
  return text;
}

void generate_from_profiles(Planning& planning) {
  for (const auto& setting : planning.policy.table("files.generate")) {
    const auto spelled = planning.absolute({.key = "files.generate", .value = setting.key, .origin = setting.origin});
    if (!spelled) continue;
    const std::string path = planning.resolver.resolve(*spelled).path;
    const auto text = with_variables(setting.value, planning.plan.process.environment);
    if (planning.layout.shows_host(path)) {
      planning.skip_or_refuse(setting, "generate", path, "the directory is the host's");
    } else if (!text) {
      planning.skip_or_refuse(setting, "generate", path, "it uses a variable that is not set");
    } else {
      planning.layout.generate(path, *text, setting.origin);
    }
  }
}

}  // namespace

void plan_generated_files(Planning& planning) {
  generate_name_service(planning);
  copy_ssh_includes(planning);
  add_account(planning);
  generate_from_profiles(planning);
}

}  // namespace hutch::policy
