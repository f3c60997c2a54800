#pragma once

#include "plan/plan.h"

// What later runs must know of this one, however it ends.
namespace hutch::supervisor {

// Records where the run can write and what `**` has found. Returns what to tell the user.
Strings record_footprints(const plan::Plan& plan, const std::optional<plan::Memo>& further = {});

// The paths that earlier runs could write.
sys::Paths writable_before(const sys::Path& state_directory);
// Later runs trust what is at `path` again.
void forget_writable(const sys::Path& state_directory, const sys::Path& path);

}  // namespace hutch::supervisor
