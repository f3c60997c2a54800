#pragma once

#include "sys/path.h"
#include "sys/text.h"

// Which conversations an agent has had since some time. The command wrote all that is read here, so nothing is parsed.
namespace hutch::settings {

struct Conversation {
  std::string id;    // Plain, and never a flag.
  std::string file;  // Relative to the agent's folder. Empty if the agent has no file for each.
  int64_t changed = 0;
};

// Those that have an id, the newest first.
std::vector<Conversation> conversations_since(const sys::Path& folder, const std::string& pattern, int64_t time);

// For an agent whose hook writes nothing but an id on each line. Empty if the last line is none.
// Runs side by side share the agent's state, so without this note the newest conversation may be another's.
std::string last_id_in(std::string_view note);

}  // namespace hutch::settings
