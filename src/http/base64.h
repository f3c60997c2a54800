#pragma once

#include <string>

namespace hutch::http {

std::string to_base64(std::string_view bytes);
// Throws unless it is valid.
std::string from_base64(std::string_view text);

// As in a JWT: safe in a URL, and without padding.
std::string to_base64_url(std::string_view bytes);
std::string from_base64_url(std::string text);

}  // namespace hutch::http
