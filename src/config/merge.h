#pragma once

#include "config/profile.h"

namespace hutch::config {

// Flags and profiles as one set of settings: lists added up, and each scalar decided.
struct MergedSettings {
  std::string base;
  Strings profiles;               // Those that the caller named, and the base.
  sys::Paths files;               // Every profile file that was read.
  std::vector<Setting> settings;  // Sorted, so that the order in which they were given leaves no trace.
  std::vector<std::pair<RelaySpec, Origin>> relays;  // Sorted by name.
  std::vector<std::pair<SetupSpec, Origin>> setups;
};

// Loads the profiles that the flags name. Throws if two sources disagree.
MergedSettings merge_settings(const std::vector<Setting>& flags, const Caller& caller);

// The `command` of a profile, or else of the last that it includes to have one. Empty if none has.
Strings command_of(const std::string& profile, const Caller& caller);

}  // namespace hutch::config
