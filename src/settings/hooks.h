#pragma once

#include "settings/document.h"

namespace hutch::settings {

// A command line that an agent runs by itself: a hook, a status line or a notifier.
struct Hook {
  std::string name;  // Its event, or its key.
  std::string line;
  bool is_guard = false;  // It can stop what the agent is about to do, which goes ahead if it can't start.
};

std::vector<Hook> find_hooks(const Document& document);
// True if the settings have a guard, or keep a tool from the agent.
bool restricts(const Document& document);

// The simple commands of a shell's line, without quotes, assignments and redirections. `~` and $HOME are expanded.
std::vector<Strings> commands_in(std::string_view line, const std::string& home);

// The same for a whole script.
std::vector<Strings> commands_of_script(std::string_view script, const std::string& home);

}  // namespace hutch::settings
