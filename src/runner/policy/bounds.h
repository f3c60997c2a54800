#pragma once

#include "config/merge.h"
#include "config/policy.h"

namespace hutch::runner {

// What one agent may be given: all that the ceiling has, and all that the agent's own profiles grant.
class Bounds {
 public:
  Bounds(const config::MergedSettings& ceiling, config::MergedSettings profiles, sys::Path project,
         const config::Caller& caller);

  [[nodiscard]] bool permits(config::Setting setting) const { return covers(setting); }
  // Throws a 403 that names the key, unless the setting narrows or is within the bounds. A path comes back absolute.
  [[nodiscard]] config::Setting admit(config::Setting setting) const;
  // The same for a relay. One with nothing but a name stands for the ceiling's.
  [[nodiscard]] config::RelaySpec admit(config::RelaySpec relay) const;
  // The ceiling's own restrictions, and its limits where neither `asked` nor a profile has one. An image with
  // containers also gets the host's clients for them.
  [[nodiscard]] std::vector<config::Setting> imposed(const std::vector<config::Setting>& asked) const;

  // Of both sources.
  [[nodiscard]] std::vector<config::Setting> all(config::Key key) const;
  [[nodiscard]] bool allows(const rules::HostRule& rule) const;
  [[nodiscard]] const config::MergedSettings& profiles() const { return profiles_; }

 private:
  [[nodiscard]] bool covers(config::Setting& setting) const;
  [[nodiscard]] bool covers_path(config::Setting& setting) const;
  [[nodiscard]] std::optional<sys::Path> locate(const config::Setting& setting) const;

  const config::MergedSettings& ceiling_;
  config::MergedSettings profiles_;
  sys::Path project_;
  const config::Caller& caller_;
};

// False for anything that names files of the host.
bool is_image_reference(const std::string& image);

// Empty for no reference. It has only what the operator's profile says, and nothing of the default base.
config::MergedSettings load_ceiling(const std::string& reference, const config::Caller& caller);

}  // namespace hutch::runner
