#include "plan/mcp.h"

#include <fnmatch.h>

#include <algorithm>

namespace hutch::plan {

std::string server_name(std::string_view written) {
  constexpr size_t longest = 48;
  std::string name(written.substr(0, longest));
  std::ranges::replace_if(name, [](unsigned char c) { return c != '-' && std::isalnum(c) == 0; }, '_');
  if (name.starts_with('-')) name[0] = '_';
  return name.empty() ? "_" : name;
}

bool ToolLimit::permits(const std::string& tool) const {
  const auto has_it = [&](const Strings& patterns) {
    return std::ranges::any_of(
        patterns, [&](const std::string& pattern) { return ::fnmatch(pattern.c_str(), tool.c_str(), 0) == 0; });
  };
  return sys::is_plain_text(tool) && std::ranges::all_of(allowed, has_it) && !has_it(refused);
}

}  // namespace hutch::plan
