#pragma once

#include "sys/path.h"

// Makes the layers of plan/own_layers.h. The caller must be able to read files of any owner.
namespace hutch::images {

// Of a state that nothing is writing. It lies on the last layer that was taken of that state, or else on the
// state's own. If those below it are many, it takes some in.
void take_layer(const sys::Path& state, const sys::Path& layer);

// Of only the roots in a project's state or a draft's stack, which a live run may be writing.
void take_layer_of_roots(const sys::Path& state, const sys::Path& layer);
// What else that reads.
sys::Paths bases_of_roots(const sys::Path& state);

}  // namespace hutch::images
