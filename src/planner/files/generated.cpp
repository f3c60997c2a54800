#include "planner/files/generated.h"

#include <algorithm>

#include "planner/files/terminal_description.h"

namespace hutch::planner {
namespace {

using Replacements = std::vector<std::pair<Path, std::string>>;

Replacements name_service_files(const Site& site, const Layout& layout, const plan::NetworkPlan& network) {
  const Path resolv_conf("/etc/resolv.conf");
  if (!network.isolated) {
    const Resolved resolver = site.files.resolve(resolv_conf);
    if (!resolver.exists() || layout.shows_host(resolver.path)) return {};
    return {{resolv_conf, site.files.read(resolver.path, sys::mebibyte).value_or("")}};
  }
  // The host's own entries would send clients to addresses that don't exist inside.
  return {{resolv_conf, sys::format("nameserver {}\nsearch .\n", sys::Address::v4(plan::gateway_address).text())},
          {Path("/etc/hosts"),
           sys::format("127.0.0.1 localhost\n::1 localhost ip6-localhost\n127.0.1.1 {}\n", site.facts.host_name)}};
}

// ssh refuses an included file unless it belongs to root or the user, and root is "nobody" inside.
void copy_ssh_includes(const Site& site, const Layout& layout, Replacements& into) {
  const Path directory("/etc/ssh/ssh_config.d");
  if (site.files.check_access(directory, R_OK) != 0) return;
  for (const auto& entry : site.files.list(directory)) {
    const Resolved file = site.files.resolve(directory / entry.name);
    if (!file.is_file() || (file.mode & S_IROTH) == 0 || !layout.shows_host(file.path)) continue;
    if (auto text = site.files.read(file.path, sys::mebibyte)) into.emplace_back(file.path, std::move(*text));
  }
}

void add_account(const Policy& policy, const Site& site, const Path& home, Replacements& into) {
  const config::Caller& caller = site.caller;
  const std::string user = policy.user_inside(caller);
  if ((caller.in_passwd && !policy.is_guest) || user.find_first_of(":\n") != std::string::npos) return;
  into.emplace_back("/etc/passwd", sys::format("{}:x:{}:{}::{}:/bin/sh\n{}", user, caller.uid, caller.gid, home,
                                               site.files.read("/etc/passwd", sys::mebibyte).value_or("")));
}

// True if the run may have programs in folders that the system's own PATH lacks.
bool brings_programs(const Policy& policy) {
  const Policy::Files& files = policy.files;
  const Policy::Lending& lending = policy.lending;
  const bool has_hutch = policy.asks.value_or(false) || (files.undo && files.undo->value) || lending.git_asker() ||
                         lending.sign || !lending.ssh_keys.empty();
  return has_hutch || policy.is_guest || !files.program_names.empty() || !files.program_paths.empty() ||
         !files.ro.empty();
}

// Debian's sets PATH anew. On the host the user's own files put the rest back, and those are not inside.
void keep_path_in_login_shells(const Site& site, Replacements& into) {
  const Path file("/etc/profile");
  const auto text = site.files.read(file, sys::mebibyte);
  if (!text || text->find("PATH=") == std::string::npos) return;
  into.emplace_back(file, "hutch_path=$PATH:\n" + *text + R"(
hutch_lost=
while [ -n "$hutch_path" ]; do
  case ":$PATH:" in *":${hutch_path%%:*}:"*) ;; *) hutch_lost="$hutch_lost${hutch_path%%:*}:" ;; esac
  hutch_path=${hutch_path#*:}
done
PATH=$hutch_lost$PATH
unset hutch_path hutch_lost
)");
}

}  // namespace

Steps plan_system_files(const Policy& policy, const Site& site, const Layout& layout, const plan::NetworkPlan& network,
                        const Path& home) {
  Replacements replacements = name_service_files(site, layout, network);
  copy_ssh_includes(site, layout, replacements);
  if (site.image == nullptr) add_account(policy, site, home, replacements);
  if (site.image == nullptr && brings_programs(policy)) keep_path_in_login_shells(site, replacements);
  Steps steps = policy.is_guest ? Steps{} : plan_terminal_description(site, layout, home);
  for (auto& [path, content] : replacements) {
    const Path entry = site.files.resolve(path.parent()).path / path.name();
    // Not if the user made it writable, nor where there is no file to cover.
    if (layout.can_write_host(entry) || (layout.shows_host(entry) && site.files.inspect(entry).error != 0)) continue;
    steps.push_back(generated_step(entry, std::move(content), Origin::hutch()));
  }
  return steps;
}

std::optional<std::string> with_variables(std::string text, const std::vector<plan::Variable>& environment) {
  for (size_t at = text.find("${"); at != std::string::npos; at = text.find("${", at)) {
    const size_t end = text.find('}', at);
    const auto variable = std::ranges::find(environment, text.substr(at + 2, end - at - 2), &plan::Variable::name);
    if (end == std::string::npos || variable == environment.end()) return std::nullopt;
    text.replace(at, end - at + 1, variable->value);
    at += variable->value.size();
  }
  return text;
}

Steps plan_generated_files(const Policy& policy, const Site& site, const Layout& layout,
                           const std::vector<plan::Variable>& environment, Notes& notes) {
  Steps steps;
  for (const auto& [spec, pattern] : policy.files.generated) {
    const auto spelled = site.locate(spec, notes);
    if (!spelled) continue;
    const Path path = site.files.resolve(*spelled).path;
    auto text = with_variables(pattern, environment);
    if (layout.shows_host(path) || !text) {
      notes.skipped.push_back(
          {path, layout.shows_host(path) ? "the directory is the host's" : "it uses a variable that is not set",
           spec.origin});
    } else {
      steps.push_back(generated_step(path, std::move(*text), spec.origin));
    }
  }
  return steps;
}

}  // namespace hutch::planner
