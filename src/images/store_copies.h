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

enum class StoreCopy : uint8_t { idle, live, live_without_data };

// Makes `to` anew. Without data, each volume and each container's own layer is empty.
// Returns what a live store kept changing, in words; then the copy is of no use.
std::optional<std::string> copy_store(const sys::Path& from, const sys::Path& to, StoreCopy how);

// True if an image, a volume or a container's files have changed since then, or may have.
bool has_store_changed(const sys::Path& store, int64_t since);

}  // namespace hutch::images
