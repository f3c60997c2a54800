#pragma once

#include "settings/secrets.h"

// Files of NAME=VALUE, as dotenv libraries, Compose and shells read them.
namespace hutch::settings {

// Every name stays, with the values that are plainly harmless.
Filtered masked_dotenv(std::string_view text);

// As a table of names and values.
Document parse_dotenv(std::string_view text);

struct DotenvEdits {
  std::string added;  // Lines to append to the real file.
  Strings added_names;
  Strings refused;  // The names whose real values the edit would have changed or removed.
};

// What a command made of `shown`, as far as it can go into the `real` file without changing a value there.
DotenvEdits judge_dotenv_edits(std::string_view real, std::string_view shown, std::string_view edited);

// `now`, with the entries that `edited` has changed since `before`.
std::string with_dotenv_edits(std::string now, std::string_view before, std::string_view edited);

}  // namespace hutch::settings
