#pragma once

#include "settings/document.h"

// What a command has made of its copy of the user's settings.
namespace hutch::reader {

// For two versions of one file. Agents note a theme, a version or a model in their settings all day.
bool differ_in_power(const std::string& name, const std::string& one, const std::string& other);
bool differ_in_servers(const std::string& name, const std::string& one, const std::string& other);

// The copy, with what the user has changed between `before` and `after`. Nothing if one of them is not valid.
std::optional<std::string> merge_settings(settings::Format format, const std::string& copy, const std::string& before,
                                          const std::string& after);

// The original, with what the command has changed in the copy that it was `given`, which lacks the secrets and has
// hutch's defaults. Nothing if a stand-in would get into it.
std::optional<std::string> carry_edits(settings::Format format, const std::string& original, const std::string& given,
                                       const std::string& edited);

}  // namespace hutch::reader
