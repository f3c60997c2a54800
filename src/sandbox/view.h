#pragma once

#include "plan/plan.h"
#include "sys/fd.h"

namespace hutch::sandbox {

// Applies the steps in order, in a new mount namespace, and makes the result the root directory.
// Scratch space may cover the host's directory `scratch_point`. Returns its root, if it has copies.
sys::Fd build_view(const plan::View& view, std::vector<sys::Fd> given_mounts, const char* scratch_point);

}  // namespace hutch::sandbox
