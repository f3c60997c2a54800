#pragma once

#include "settings/document.h"

// Tells logins and secrets from settings, by the name of a file or key and by the shape of a value.
// A secret with an innocent name and no telling shape gets through.
namespace hutch::settings {

// True for a file or directory that is there to hold credentials, such as `.ssh` or `auth.json`.
bool is_credential_store(std::string_view name);
// True if any part of the path is, or it names what is often as good: a key, a history, or a file with tokens in it.
bool is_in_credential_store(std::string_view path);

// Takes the secrets out, and returns where they were, such as "mcpServers.db.env.PASSWORD".
Strings withhold_secrets(Document& document);

struct Filtered {
  std::optional<std::string> content;  // Nothing if the whole file must stay out.
  Strings withheld;
};

// A file with no secret comes back byte for byte.
Filtered without_secrets(std::string text, Format format);

}  // namespace hutch::settings
