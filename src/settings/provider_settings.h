#pragma once

#include <map>

#include "settings/document.h"

// The forms in which an agent's settings name its provider and its keys.
namespace hutch::settings {

// JSON, TOML or dotenv, by the file's name. Null if it is not valid.
Document parse_settings(std::string_view text, std::string_view name);

// Null if there is nothing at that path of keys.
const Document& setting_at(const Document& document, const Strings& keys);

// The values in a list of `Name: value`, by their names in lower case. They point into `list`.
std::map<std::string, std::string_view> split_headers(std::string_view list, std::string_view separator);

}  // namespace hutch::settings
