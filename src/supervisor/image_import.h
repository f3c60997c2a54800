#pragma once

#include "images/roots.h"
#include "planner/image/source.h"

// Brings an image into the store, with skopeo and umoci. Only the download runs outside a sandbox.
namespace hutch::supervisor {

// Returns the digest. It is stored whole or not at all.
std::string import_image(const planner::ImageSource& source, const planner::Site& site);

// Does that for a policy's image, unless it is stored already.
void provide_image(const config::Policy& policy, const config::Caller& caller);

// Nothing if the caller has none, or is root.
std::optional<plan::SubordinateIds> usable_subordinate_ids(const config::Caller& caller);

}  // namespace hutch::supervisor
