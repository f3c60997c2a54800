#pragma once

#include "sys/files.h"
#include "sys/path.h"

// Reading and writing where a command could have planted links, FIFOs or locked directories. No
// link is ever followed.
namespace hutch::settings {

constexpr size_t max_settings_bytes = 16 * sys::mebibyte;
// What one question to a reader may hold, so that its answer fits in a message too.
constexpr size_t max_asked_bytes = 12 * sys::mebibyte;

// Makes what is missing of the way, and puts a directory where a link was.
sys::Fd make_parent_of(const sys::Path& path);
std::optional<sys::Stat> inspect_exactly(const sys::Path& path);
// Nothing unless it is a regular file within the limit.
std::optional<std::string> read_exactly(const std::string& path, int at = AT_FDCWD);
// Replaces the entry in one step, so that a running agent never reads half a file.
void replace_entry(int directory, const std::string& name, std::string_view content, mode_t mode);

// True for the empty, read-only file that a launch leaves where it mounted one.
bool is_mount_point_file(const sys::Stat& status);

}  // namespace hutch::settings
