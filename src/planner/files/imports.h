#pragma once

#include "planner/files/layout.h"
#include "planner/network/agent_setup.h"
#include "settings/hooks.h"
#include "settings/servers.h"

namespace hutch::planner {

// An MCP server from the user's own settings.
struct ImportedServer {
  settings::McpServer server;
  size_t import = 0;         // The index of the import that defines it.
  bool is_untouched = true;  // False if a command could have written that file.
};

// Likewise a hook.
struct ImportedHook {
  settings::Hook hook;
  size_t import = 0;
  bool is_untouched = true;
};

struct Imports {
  std::vector<plan::Import> imports;
  std::vector<std::pair<Path, Path>> patterns;
  Steps steps;  // For those that are in no state directory already.
  std::vector<ImportedServer> servers;
  std::vector<ImportedHook> hooks;
};

// Decides which of the user's files are copied where. It reads only the files that were named; what
// is in a named directory is read at launch, and only if it has changed.
Imports plan_imports(const Policy& policy, const Site& site, const Layout& layout,
                     const std::vector<plan::Variable>& environment, const std::vector<SettingEdit>& edits,
                     Notes& notes);

// Where the user keeps the original of a path inside, after `files.import_from`.
std::string original_of(const std::string& spelled, const Policy& policy, const Site& site);

}  // namespace hutch::planner
