#pragma once

#include "sys/path.h"

// A layer as one file, for another runner: with owners, modes, times, links, holes and extended attributes.
namespace hutch::images {

void pack_layer(const sys::Path& layer, const sys::Path& file);
// Makes `layer`, and nothing outside it, whatever the file holds.
void unpack_layer(const sys::Path& file, const sys::Path& layer);

}  // namespace hutch::images
