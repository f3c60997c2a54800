#pragma once

#include "images/image_store.h"
#include "planner/image/source.h"

// Brings an image into the store, and shares the layers that are there already.
namespace hutch::supervisor {

struct HeldImage {
  std::string digest;
  sys::Fd hold;  // Nothing removes the image while this is open.
};

// It is stored whole or not at all. Other images are then evicted, if all together take more than `cap`.
HeldImage import_image(const planner::ImageSource& source, const planner::Site& site, uint64_t cap);

// Does that for a policy's image, unless it is stored already, and pins it for a sandbox with state of its own.
// Returns the hold, if there is one.
sys::Fd provide_image(const config::Policy& policy, const config::Caller& caller);

// Nothing if the caller has none, or is root.
std::optional<plan::SubordinateIds> usable_subordinate_ids(const config::Caller& caller);

}  // namespace hutch::supervisor
