#pragma once

#include <cstdint>
#include <functional>
#include <string>

// Whole trees that a sandbox writes, and may be writing still. No link is followed. The process must have full access.
namespace hutch::history {

// Keeps owners, modes, times, holes, hard links and extended attributes. `to` must not exist. `is_left_out` gets
// relative paths.
void copy_tree(const std::string& from, const std::string& to,
               const std::function<bool(const std::string&)>& is_left_out);

// The bytes that it takes on disk. One that is nested too deeply to measure counts as endless.
uint64_t measure_tree(const std::string& top);

}  // namespace hutch::history
