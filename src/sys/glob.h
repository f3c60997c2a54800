#pragma once

#include <functional>

#include "sys/file_tree.h"

// Patterns are absolute. Any component may hold wildcards, and one that is `**` stands for any
// number of directories, or none.
namespace hutch::sys {

// Says whether `**` stays out of a directory.
using Prune = std::function<bool(const Path& directory)>;

// The existing paths that match, sorted. `**` follows no link. Throws at a directory of the
// caller's own that can't be searched, since a command may have locked it to hide what is there.
Paths expand_glob(const FileTree& files, const std::string& pattern, const Prune& prune = {});

// `flags` are those of fnmatch.
bool matches_glob(std::string_view pattern, std::string_view path, int flags = 0);

// True if one of the patterns matches `path`, or a directory above it.
bool is_within_any_glob(std::string_view path, const Strings& patterns);

bool has_glob(std::string_view text);
bool has_deep_glob(std::string_view pattern);
std::string escape_glob(std::string_view literal);

}  // namespace hutch::sys
