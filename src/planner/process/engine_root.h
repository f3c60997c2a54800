#pragma once

#include "planner/process/containers.h"

namespace hutch::planner {

// What the container engine needs of the host, where the root is an image.
struct EngineRoot {
  Path podman;  // Inside.
  EnginePlaces places;
  Steps steps;  // All read-only, and out of the way of the image's files.
  Strings environment;
};

EngineRoot plan_engine_root(const Path& podman, const Site& site, const Layout& layout, const Origin& origin);

}  // namespace hutch::planner
