#pragma once

#include <optional>
#include <string_view>

#include "settings/document.h"

// Which files are there to hold secrets, by their names.
namespace hutch::settings {

// True for a file or directory such as `.ssh` or `auth.json`.
bool is_credential_store(std::string_view name);
// True if any part of the path is, or it names what is often as good: a key, a history, or a file with tokens in it.
bool is_in_credential_store(std::string_view path);

// How to read a file of a project that is a usual place for secrets. Nothing for any other file. `folder` is the name
// of the one that it is in.
std::optional<Format> secret_format_of(std::string_view folder, std::string_view name);

}  // namespace hutch::settings
