#pragma once

#include "plan/state_paths.h"

// A sandbox's own state can lie on a layer: an earlier such state, which never changes and may lie on another. Both are
// folders of one shape, with a link to the layer below. Users' data lives at these names, so they never change.
namespace hutch::plan {

// More would slow every launch and every look-up, so then a new layer takes in some below it.
constexpr size_t most_own_layers = 24;

constexpr const char* below_link = "below";
constexpr const char* latest_link = "latest";  // To the layer that was last taken of a state. That may have gone.
constexpr const char* overlay_work_folder = "work";

// Top first. Throws if one is missing.
sys::Paths layers_below(const sys::Path& state);
// Empty if there is no such link.
sys::Path linked_layer(const sys::Path& link);
void link_layer(const sys::Path& link, const sys::Path& layer);

// The trees that hold only what has changed since the layer below: roots, and folders such as a home. Relative paths.
Strings stacked_trees(const sys::Path& state);

// Makes `state`, with those trees empty and a copy of all else.
void start_on_layer(const sys::Path& layer, const sys::Path& state);
// False if that would read what a command wrote, or give a folder to another user.
bool is_plain_to_start_on(const sys::Path& layer);

// What is of use only to the folder that has it. Takes a relative path.
bool is_passing_state(const std::string& path);
// Where a layer lists the versions of the files that it was copied from.
constexpr const char* copied_files_list = "files";

}  // namespace hutch::plan
