#pragma once

#include "sys/file_tree.h"

// The store of images. Users' data lives at these names, so they never change:
// - DIGEST/ has `environment`, and `layers` with a key on each line, top first. An older image has `rootfs` and `size`.
// - layers/KEY/ has `files`, which is a lower layer of an overlay, `size`, and `blobs`, the digests that it came as.
// - names/NAME has the digest, and on a second line the version of an archive.
// - origins/DIGEST has the reference that fetches that very image. It outlasts an eviction.
// - pinners/FOLDER says that there may be pins below that folder.
namespace hutch::plan {

// "sha256:HEX", which is safe in a path.
bool is_image_digest(std::string_view text);
bool is_image_reference(std::string_view text);

std::string archive_version(const sys::Node& archive);

sys::Path image_name_record(const sys::Path& state_directory, const std::string& name);
sys::Path image_origin_record(const sys::Path& state_directory, const std::string& digest);

// The trees that make up the image in the store's folder `stored`, top first.
sys::Paths image_layers(const sys::Path& stored, const sys::FileTree& files = sys::HostFiles());

}  // namespace hutch::plan
