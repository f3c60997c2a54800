#pragma once

#include <map>
#include <span>

#include "policy/caller.h"
#include "sys/text.h"

namespace hutch::policy {

// One value of one key. An entry of a table such as env.set has the key "env.set.NAME".
struct Setting {
  std::string key;
  std::string value;
  std::string origin;  // "--ro", or "profile NAME".
  bool from_flag = false;
};

// A [relay.NAME] table: each key, such as "routes" or "secret.env", with its values.
struct RelaySpec {
  std::string name;
  std::map<std::string, Strings> values;
  std::string origin;
};

struct Profile {
  std::string name;
  std::string file;  // Empty for a built-in one.
  std::string description;
  bool is_base = false;
  Strings includes;
  std::vector<Setting> settings;
  std::vector<RelaySpec> relays;
};

struct ProfileText {
  std::string name;
  std::string file;
  std::string text;
};

struct BuiltInProfile {
  std::string_view name;
  std::string_view text;
};

std::span<const BuiltInProfile> built_in_profiles();

// The names of the built-in profiles and the caller's, sorted.
Strings profile_names(const Caller& caller);

// Finds a profile by name, or by a path relative to `directory`. The caller's profile of a name
// takes the place of the built-in one, except for the profile in `asking_file`, which extends it.
ProfileText find_profile(const std::string& reference, const Caller& caller, const std::string& directory,
                         const std::string& asking_file = "");

Profile parse_profile(const ProfileText& source);

}  // namespace hutch::policy
