#pragma once

#include "sys/fd.h"
#include "sys/path.h"

// What the host has where the command sees a copy. A lock on an empty one keeps other runs from removing it.
namespace hutch::changes {

// Locked, and open for writing if it is a file.
sys::Fd make_point(int parent, const std::string& name, bool is_directory);

// The same if it is an empty one. Anything else is only held open.
sys::Fd open_point(const sys::Path& path);

// Throws if the command has got at a new one, as it could until that was covered.
void check_is_unused(int point);

bool is_on_one_mount(int one, int other);
void remove_empty_folders(const sys::Path& top);

}  // namespace hutch::changes
