#pragma once

#include "sys/text.h"

namespace hutch::sys {

// The existing paths that match a pattern with wildcards in any component.
Strings expand_glob(const std::string& pattern);
// True if one of the patterns matches `path`, or a directory above it.
bool is_within_any_glob(const std::string& path, const Strings& patterns);
bool has_glob(std::string_view text);
std::string escape_glob(std::string_view literal);

}  // namespace hutch::sys
