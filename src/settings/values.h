#pragma once

#include "sys/text.h"

// In a place that is made for secrets, only what is plainly harmless stays. Each of these returns its value with the
// rest masked.
namespace hutch::settings {

// A variable or a header. Words stay only under a name such as HOST or MODEL.
std::string harmless_variable(std::string_view name, std::string_view value);
// An option of a tool. Words stay unless the name hints at a secret.
std::string harmless_option(std::string_view name, std::string_view value);
// One of a program's arguments, which follows `previous`.
std::string harmless_argument(std::string_view previous, std::string_view argument);
// A comment, or a command line.
std::string harmless_words(std::string_view text);

// Without the login of any URL, so that a registry or remote is still the right one. A plain user's name stays.
std::string without_url_logins(std::string text);

}  // namespace hutch::settings
