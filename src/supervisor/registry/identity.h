#pragma once

#include "config/caller.h"

// A project is known by when its folder and its `.git` were made, or else by its remote `origin`. So a stranger's
// clone at the same path inherits nothing.
namespace hutch::supervisor {

// True if what hutch keeps for this path belongs to another project.
bool is_another_project(const sys::Path& state_directory, const sys::Path& project);

// Moves that aside, if so, and says how to get it back.
void start_clean_if_another(const config::Caller& caller, const sys::Path& project);

void record_identity(const sys::Path& state_directory, const sys::Path& project);

}  // namespace hutch::supervisor
