#pragma once

#include "config/profile.h"

// The profiles that `--save` writes. They are among the user's, where no command can reach them.
namespace hutch::config {

// With no project, the one for all of them.
sys::Path project_profile_path(const Caller& caller, const sys::Path& project);
bool is_saved_profile(const Caller& caller, const sys::Path& file);

// A flag that was given in `project`, as a profile must hold it to mean the same. Throws if none can.
Setting as_saved(const Setting& flag, const sys::Path& project, const Caller& caller);
// True if both are one setting in `project`, however they are spelled. A variable is known by its name.
bool is_same_setting(const Setting& one, const Setting& other, const sys::Path& project, const Caller& caller);
// The option that would save it, less a variable's value. Empty if there is none.
std::string option_text(const Setting& saved);
// True for a saved path that is in whichever project loads it.
bool is_project_path(const Setting& saved);

}  // namespace hutch::config
