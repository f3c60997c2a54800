#include "config/embedding.h"

#include <algorithm>

#include "sys/error.h"

namespace hutch::config {

Policy Embedding::make_policy(std::vector<Setting> flags, const Caller& caller) const {
  flags.insert(flags.end(), settings.begin(), settings.end());
  Policy policy = config::make_policy(flags, caller);
  for (const auto& relay : relays) {
    std::erase_if(policy.network.relays, [&](const auto& other) { return other.value.name == relay.name; });
    policy.network.relays.push_back({relay, Origin::flag("the policy")});
  }
  if (egress) set_egress(policy, *egress, caller);
  policy.own_state = own_state;
  policy.is_guest = is_guest;
  policy.role = role;
  // They would bring hosts and secrets that the owner has not asked for, and that no ceiling has seen.
  policy.servers.stay_inside = true;
  policy.process.ide_locks.reset();
  policy.process.pastes_path.reset();
  if (policy.process.speaks_acp)
    throw sys::Error("--acp filters the command of `hutch run`, and a sandbox that a program owns has none");
  return policy;
}

}  // namespace hutch::config
