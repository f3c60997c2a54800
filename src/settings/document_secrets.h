#pragma once

#include "settings/document.h"

// The secrets in JSON and TOML. Both of these return where they were.
namespace hutch::settings {

// For settings, in which only some places are made for secrets: variables, headers, and a server's arguments and URL.
Strings withhold_secrets(Document& document, Format format);

// For a file that is all such a place. Every key stays.
Strings mask_all_values(Document& document);

}  // namespace hutch::settings
