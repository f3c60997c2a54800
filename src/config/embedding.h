#pragma once

#include "config/policy.h"

namespace hutch::config {

// What the runner, or an agent's supervisor, adds to a sandbox's flags. It travels in a file, since values may be
// private.
struct Embedding {
  std::vector<Setting> settings;  // They count as flags.
  std::vector<RelaySpec> relays;  // Each takes the place of a profile's of that name.
  std::optional<plan::Egress> egress;
  sys::Path own_state;
  bool is_guest = false;
  bool outlives_owner = false;  // It lasts while anyone holds the owner's channel.
  std::optional<plan::ServerRole> role;
  void fields(auto& each) { each(settings, relays, egress, own_state, is_guest, outlives_owner, role); }

  [[nodiscard]] Policy make_policy(std::vector<Setting> flags, const Caller& caller) const;
};

}  // namespace hutch::config
