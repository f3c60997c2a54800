#pragma once

#include <string>

namespace hutch::http {

std::string to_base64(std::string_view bytes);
// Throws unless it is valid.
std::string from_base64(std::string_view text);

}  // namespace hutch::http
