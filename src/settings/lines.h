#pragma once

#include "sys/text.h"

// Settings with one key on each line: `key=value`, `key: value`, or Yarn's `"key" "value"`.
namespace hutch::settings {

// Only the lines whose key matches one of the wildcard patterns.
std::string select_lines(std::string_view text, const Strings& patterns);
std::string without_key(std::string_view text, std::string_view key);
// The last, without its quotes. Empty if there is none.
std::string value_in_lines(std::string_view text, std::string_view key);

}  // namespace hutch::settings
