#pragma once

#include <string>

namespace hutch::protect {

// Moves `path` below `quarantine`, under its whole name, and returns where it went. Follows no link.
std::string move_to_quarantine(const std::string& path, const std::string& quarantine);

}  // namespace hutch::protect
