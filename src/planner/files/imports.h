#pragma once

#include "planner/files/layout.h"
#include "planner/network/agent_setup.h"
#include "settings/document.h"

namespace hutch::planner {

// A file of settings that the agent will read inside.
struct AgentSettings {
  std::string owner;  // "your", or "the project's".
  Path file;          // Inside.
  settings::Document document;
  bool is_untouched = true;     // False if a command could have written it, or a file that leads to it.
  settings::Document original;  // As on the host, if that differs: with its secrets, and the host's paths.
  Path plugin_root;             // The host's.
};

struct Imports {
  std::vector<plan::Import> imports;
  std::vector<std::pair<Path, Path>> patterns;
  Steps steps;           // For those that are in no state directory already.
  sys::Paths hosts_own;  // Not imported, since a grant shows the originals.
  std::vector<AgentSettings> settings;
};

// Decides which of the user's files are copied where. It reads only the files that were named; what
// is in a named directory is read at launch, and only if it has changed.
Imports plan_imports(const Policy& policy, const Site& site, const Layout& layout,
                     const std::vector<plan::Variable>& environment, const std::vector<SettingEdit>& edits,
                     Notes& notes);

// Where the user keeps the original of a path inside, after `files.import_from`.
std::string original_of(const std::string& spelled, const Policy& policy, const Site& site);

}  // namespace hutch::planner
