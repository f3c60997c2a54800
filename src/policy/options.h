#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace hutch::policy {

// One setting, under its flag and its profile key. This table drives parsing, help and completion.
struct Option {
  enum class Type : uint8_t { list, scalar, boolean, table };

  std::string_view flag;  // Empty if only a profile can set it.
  std::string_view key;   // Without a dot if only a flag can set it.
  Type type;
  std::string_view value_name;
  std::string_view help;
  char letter = 0;
};

std::span<const Option> policy_options();

}  // namespace hutch::policy
