#pragma once

#include "sys/text.h"

// Scripts and notes keep their lines and their syntax. Only a literal that looks like a secret is replaced.
namespace hutch::settings {

// Where a value without quotes is a literal, and not the name of a variable.
enum class BareValues : uint8_t {
  after_constants,  // As in a shell's TOKEN=abc.
  always,           // As in INI and YAML.
};

// Returns the numbers of the lines that it changed.
std::vector<size_t> mask_literals(std::string& text, BareValues bare = BareValues::after_constants);

bool holds_private_key(std::string_view text);

}  // namespace hutch::settings
