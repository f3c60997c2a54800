#pragma once

#include <map>
#include <string>

namespace hutch::fuzz {

// Each feeds one parser, and throws std::logic_error if its result breaks a rule. The corpus has a folder for each.
std::map<std::string, void (*)(const std::string&)> targets();

}  // namespace hutch::fuzz
