#pragma once

#include "sys/text.h"

// An agent keeps a conversation as a JSON value on each line.
namespace hutch::reader {

// The values that a mask would withhold, if they are long enough to be known again.
Strings secrets_in_dotenv(std::string_view text);

// For the way in: without what tools answered, `secrets`, the values of dotenv lines, and what looks like a secret.
std::string mask_conversation(std::string_view lines, const Strings& secrets);

// For the way out: only what was said, without the permissions, queued work and saved files that an agent would take up
// again.
std::string disarm_conversation(std::string_view lines);

}  // namespace hutch::reader
