#pragma once

#include <string>

namespace hutch::protect {

// Moves `path` to a place that is free, in a folder that exists. Follows no link.
void move_away(const std::string& path, const std::string& destination);

// Moves `path` below `quarantine`, under its whole name, and returns where it went. Follows no link.
std::string move_to_quarantine(const std::string& path, const std::string& quarantine);

}  // namespace hutch::protect
