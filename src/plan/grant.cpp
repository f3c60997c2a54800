#include "plan/grant.h"

#include <algorithm>

#include "sys/format.h"

namespace hutch::plan {

std::optional<Grant> Grant::of(std::string_view flag, std::string value) {
  const auto* found = std::ranges::find(flags, flag);
  if (found == flags.end()) return std::nullopt;
  return Grant{static_cast<Kind>(found - flags.begin()), std::move(value)};
}

std::optional<Grant> Grant::against(const rules::Refusal& refusal) {
  using enum rules::Refusal::Missing;
  if (refusal.missing == nothing) return std::nullopt;
  return Grant{refusal.missing == host      ? Kind::allow
               : refusal.missing == address ? Kind::allow_address
                                            : Kind::host_port,
               refusal.value};
}

std::string text_of(const Grants& grants) {
  Strings options;
  for (const auto& grant : grants)
    options.push_back(sys::format("--{} {}", grant.flag(), sys::shell_word(grant.value)));
  return sys::join(options, " ");
}

}  // namespace hutch::plan
