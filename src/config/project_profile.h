#pragma once

#include "config/profile.h"
#include "plan/grant.h"
#include "sys/fd.h"

// A project's own profile, which `--save` writes. It is among the user's profiles, where no command can reach it.
namespace hutch::config {

sys::Path project_profile_path(const Caller& caller, const sys::Path& project);

// A profile's text with one more value in a list. Every other byte stays. Throws if it is no valid profile.
std::string with_value(const ProfileText& profile, Key key, const std::string& value);

// Works out the new text at once, so that a broken profile is refused before anything is granted.
class ProfileEdit {
 public:
  ProfileEdit(const Caller& caller, const sys::Path& project, const plan::Grants& grants);

  // Returns what to tell the user.
  [[nodiscard]] std::string save() const;

 private:
  ProfileText profile_;
  sys::Fd lock_;
};

}  // namespace hutch::config
