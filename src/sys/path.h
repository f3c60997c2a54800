#pragma once

#include <string>
#include <string_view>

// Paths as text. Nothing here looks at the file system.
namespace hutch::sys {

// `path` as seen from `directory`: an absolute one is returned as it is.
std::string join_path(std::string_view directory, std::string_view path);

// An absolute path without `.`, `..`, or doubled and trailing slashes.
std::string normal_path(std::string_view absolute);
std::string parent_path(std::string_view path);
std::string base_name(std::string_view path);

// True if `path` is `directory` or lies below it.
bool is_within(std::string_view path, std::string_view directory);

// What follows `directory` in a path within it; "." for the directory itself.
std::string relative_path(std::string_view path, std::string_view directory);

// The name under which this process can reopen a descriptor.
std::string descriptor_path(int fd);

}  // namespace hutch::sys
