#pragma once

#include <toml++/toml.h>

namespace hutch::config {

// toml::parse, but a key of over 64 parts is an error too: the library recurses for each part, and
// would run out of stack. Throws toml::parse_error.
toml::table parse_toml(std::string_view text);

// Plain text, in double quotes.
std::string toml_string(std::string_view text);

}  // namespace hutch::config
