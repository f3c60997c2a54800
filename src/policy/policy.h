#pragma once

#include "policy/profile.h"

namespace hutch::policy {

// Flags and profiles merged: lists added up, and each scalar decided.
class Policy {
 public:
  Policy(const std::vector<Setting>& flags, const Caller& caller);

  [[nodiscard]] std::vector<Setting> list(std::string_view key) const;
  [[nodiscard]] std::optional<Setting> scalar(std::string_view key) const;

  // The entries of a table such as env.set, each with only its own name as key.
  [[nodiscard]] std::vector<Setting> table(std::string_view key) const;

  // The setting, if it is true.
  [[nodiscard]] std::optional<Setting> enabled(std::string_view key) const;

  // Throws if a profile forbids `feature`, which `asker` wants.
  void check_permitted(std::string_view feature, const Setting& asker, std::string_view fix = "") const;

  std::string base;
  Strings profiles;  // Those that the caller named, and the base.
  Strings files;     // Every profile file that was read.
  std::vector<RelaySpec> relays;

 private:
  std::vector<Setting> settings_;
};

}  // namespace hutch::policy
