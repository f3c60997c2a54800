#include "planner/network/aws_profiles.h"

namespace hutch::planner {
namespace {

std::string_view aws_section_name(std::string_view line) {
  std::string_view name = sys::trim(line.substr(1, line.find(']') - 1));
  if (name.starts_with("profile ") || name.starts_with("profile\t"))
    name = sys::trim(name.substr(name.find_first_of(" \t")));
  const bool is_quoted = name.size() > 1 && (name[0] == '"' || name[0] == '\'') && name.back() == name[0];
  return is_quoted ? name.substr(1, name.size() - 2) : name;
}

}  // namespace

AwsProfile read_aws_profile(std::string_view text, std::string_view name) {
  AwsProfile profile;
  bool is_wanted = false;
  size_t depth = std::string::npos;  // Of the last setting. What is indented further belongs to that one.
  for (const auto& whole : sys::split(sys::without_byte_order_mark(text), '\n')) {
    const std::string_view line = sys::trim(whole);
    if (line.empty() || line[0] == '#' || line[0] == ';') continue;
    if (line[0] == '[') {
      is_wanted = aws_section_name(line) == name;
      depth = std::string::npos;
      continue;
    }
    const size_t equals = line.find('=');
    const size_t indent = whole.find_first_not_of(" \t");
    if (!is_wanted || equals == std::string_view::npos || indent > depth) continue;
    depth = indent;
    const std::string_view value = line.substr(equals + 1);
    profile[sys::lowercase(sys::trim(line.substr(0, equals)))] =
        sys::trim(value.substr(0, std::min(value.find(" #"), value.find(" ;"))));
  }
  return profile;
}

}  // namespace hutch::planner
