#pragma once

#include "planner/site.h"

namespace hutch::planner {

// What a sandbox has before any grant: the system, /proc, /dev and the private directories.
struct BaseView {
  Steps steps;
  Path home;  // Inside.
};

// `image` is the root's step, or null for the host's system.
BaseView plan_base_view(const Policy& policy, const Facts& facts, const MountStep* image = nullptr);

// Only the root and the system directories.
Steps plan_host_system(const Policy& policy, const Facts& facts);

// An empty directory that the command can write, and that goes with the run.
MountStep temporary_step(const Policy& policy, const Facts& facts, const Path& path, mode_t mode, Origin origin);

}  // namespace hutch::planner
