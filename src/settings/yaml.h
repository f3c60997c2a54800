#pragma once

#include "settings/document.h"

namespace hutch::settings {

// YAML, and so JSON too. Every scalar becomes a string. Nothing if the text is not valid, or is too large a tree.
std::optional<Document> parse_yaml(std::string_view text);

}  // namespace hutch::settings
