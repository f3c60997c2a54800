#pragma once

#include "settings/document.h"

// Takes the secrets out of a file. A place that is made for secrets keeps only what is plainly harmless (values.h).
// Anywhere else, only a literal that looks like a secret is replaced (literals.h).
namespace hutch::settings {

struct Filtered {
  std::optional<std::string> content;  // Nothing if the whole file must stay out.
  Strings withheld;                    // Where the secrets were, such as "mcpServers.db.env.PASSWORD".
};

// A file with no secret comes back byte for byte.
Filtered without_secrets(std::string text, Format format);

// The same for a file that is mounted in place. Settings with a typo may hold the user's guards, so they are read as a
// script, unless they have a place for secrets.
Filtered mask_of(std::string text, Format format);

// One setting of git's as it may be shown, or nothing if it must stay out.
std::optional<std::string> harmless_git_value(const std::string& key, const std::string& value);

}  // namespace hutch::settings
