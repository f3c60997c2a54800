#pragma once

#include "plan/state_paths.h"

// Where container stores and drafts' roots are. Users' data lives at these names, so they never change.
namespace hutch::plan {

// Holds the project's container `store`, and what it shares with its drafts: `layers` of containers' images, copies of
// its `roots`, and in `holders` a folder for each draft that names those that it needs.
inline sys::Path containers_directory(const sys::Path& kept) { return kept / "images"; }
inline sys::Path store_in(const sys::Path& directory) { return directory / "store"; }
inline sys::Path shared_layers_in(const sys::Path& containers) { return containers / "layers"; }

// Where every sandbox sees those layers, read-only. A store has links to them.
constexpr std::string_view shared_layers_inside = "/run/hutch/layers";

// Holds a draft's own `store`, and `roots` as a project has them. Each of those also has a `base`, the layer below.
inline sys::Path stack_directory(const sys::Path& state_directory, const std::string& draft) {
  return drafts_directory(state_directory) / draft / "stack";
}

// In an image, the host's programs that the container engine runs, and what they need in its root.
constexpr std::string_view engine_programs = "/run/hutch/engine/bin";
constexpr std::string_view engine_root = "/run/hutch/engine/root";

}  // namespace hutch::plan
