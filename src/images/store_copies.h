#pragma once

#include <set>

#include "images/shared_layers.h"

// Copies of podman's store. An image's layer never changes, so it is moved to the shared ones, and each store has a
// link in its place, which podman follows. A store can thus drop an image without taking it from another.
namespace hutch::images {

// The names of those that a store has links to.
std::set<std::string> shared_layers_of(const sys::Path& store);

// Moves the layers of a store's images. `draft` is its owner, or empty for the project. True if there were any.
bool share_layers(const sys::Path& store, const std::string& draft, const SharedLayers& shared);

// What a sandbox kept writing to, so that the copy lacks it.
struct StoreGaps {
  std::optional<std::string> volume;  // Then all are empty, since a database may span several.
  bool container_files = false;       // Then all containers are as their images.
};

// Makes `to` anew. Throws if a live podman never pauses.
StoreGaps copy_store(const sys::Path& from, const sys::Path& to, bool is_live);

// True if an image, a volume or a container's files have changed since then, or may have.
bool has_store_changed(const sys::Path& store, int64_t since);

}  // namespace hutch::images
