#pragma once

#include "config/profile.h"

// Changes to a profile's text that leave every other byte as it is. All throw if it is no valid profile.
namespace hutch::config {

// Sorted, with each include as a setting of Key::profile.
std::vector<Setting> settings_in(const ProfileText& profile);

// A list gets one more value. Any other key gets this one.
std::string with_setting(const ProfileText& profile, Setting setting);
// `setting` is one of the profile's own.
std::string without_setting(const ProfileText& profile, const Setting& setting);

}  // namespace hutch::config
