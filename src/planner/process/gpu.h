#pragma once

#include "planner/files/layout.h"

namespace hutch::planner {

struct Gpus {
  Steps steps;
  // In an image: the folders that have the host's driver, for LD_LIBRARY_PATH and PATH. Otherwise empty.
  Path libraries;
  Path programs;
};

// --gpu: the devices, what their drivers read in /sys, and in an image, NVIDIA's libraries, which must match the
// kernel's.
Gpus plan_gpus(const Policy& policy, const Site& site, Notes& notes);

// With those folders in its search paths.
std::vector<plan::Variable> with_gpu_paths(std::vector<plan::Variable> environment, const Gpus& gpus);

}  // namespace hutch::planner
