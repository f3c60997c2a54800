#pragma once

#include <string>

#include "images/shared_layers.h"
#include "sys/fd.h"

namespace hutch::images {

// Keeps every other run, and `gc`, out of a project's image store for as long as the result is open.
// A draft names no directory: its own lock keeps them out of its store.
sys::Fd lock_store(const std::string& images_directory);
sys::Fd lock_store(const SharedLayers& turn);

// A sandbox of an earlier release doesn't see the shared layers.
enum class StoreUse : uint8_t { none, by_run, by_earlier_release };
StoreUse use_of_store(const SharedLayers& turn);

}  // namespace hutch::images
