#pragma once

#include "config/caller.h"

// So that a stranger's clone at an old project's path inherits nothing.
namespace hutch::supervisor {

// True if what hutch keeps for this path belongs to another project.
bool is_another_project(const sys::Path& state_directory, const sys::Path& project);

// Moves that aside, if so, and says how to get it back.
void start_clean_if_another(const config::Caller& caller, const sys::Path& project);

void record_identity(const sys::Path& state_directory, const sys::Path& project);

}  // namespace hutch::supervisor
