#pragma once

#include "supervisor/registry/registry.h"

// A detached run has nobody to tell how it ended. That waits in a file beside its log, until the user has looked.
namespace hutch::supervisor {

struct Ending {
  std::string name;
  std::string project;
  Strings command;
  std::string time;  // Both are empty if its supervisor was killed.
  std::optional<int> status;
};

// As soon as a run is detached, and again with its status. A failure is not worth a run's end.
void note_ending(const Registry& registry, const Record& run, std::optional<int> status = {});
void forget_ending(const Registry& registry, const std::string& name);
// Of the runs that are no longer live.
std::vector<Ending> list_endings(const Registry& registry);

}  // namespace hutch::supervisor
