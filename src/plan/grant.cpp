#include "plan/grant.h"

#include <algorithm>

#include "sys/format.h"

namespace hutch::plan {

std::optional<Grant> Grant::of_any(std::string_view flag, std::string value) {
  const auto* found = std::ranges::find(flags, flag);
  if (found == flags.end()) return std::nullopt;
  return Grant{static_cast<Kind>(found - flags.begin()), std::move(value)};
}

std::optional<Grant> Grant::of(std::string_view flag, std::string value) {
  auto grant = of_any(flag, std::move(value));
  return grant && (grant->lends() || grant->is_link()) ? std::nullopt : grant;
}

std::optional<Grant> Grant::against(const rules::Refusal& refusal) {
  using enum rules::Refusal::Missing;
  if (refusal.missing == nothing) return std::nullopt;
  if (refusal.missing == remote) return Grant{Kind::git_fetch, "true"};
  if (refusal.missing == registry) return Grant{Kind::packages, "true"};
  return Grant{refusal.missing == host      ? Kind::allow
               : refusal.missing == address ? Kind::allow_address
                                            : Kind::host_port,
               refusal.value};
}

Grant Published::grant() const {
  return {Grant::Kind::publish, host == inside ? std::to_string(inside) : sys::format("{}:{}", host, inside)};
}

std::string Published::text() const { return sys::format("port {} is at http://localhost:{}", inside, host); }

std::string text_of(const Grants& grants) {
  Strings options;
  if (!grants.empty() && !grants[0].server.empty()) options.push_back("--mcp " + grants[0].server);
  for (const auto& grant : grants) {
    options.push_back(sys::format("--{}", grant.flag()));
    if (grant.kind != Grant::Kind::git_fetch && grant.kind != Grant::Kind::packages)
      options.push_back(sys::shell_word(grant.value));
  }
  return sys::join(options, " ");
}

}  // namespace hutch::plan
