#pragma once

#include "changes/land/lander.h"

namespace hutch::changes {

// A landing that is under way, as it is stored.
struct Journal {
  std::string git_directory;
  std::string temporary;  // The name under which each file is written beside its place.
  Landing landing;
};

void write_journal(const ContentStore& store, const std::string& git_directory, const std::string& temporary,
                   const Landing& landing);
// For the watches of live runs, which would take what the user has landed for the command's work.
void note_landed_hazards(ContentStore& store, const Scope& scope, const Landing& landing);
// Each has its absolute path for a name. None unless some have landed since that time.
Tree landed_hazards(const ContentStore& store, int64_t since);

std::optional<Journal> read_journal(const ContentStore& store);

}  // namespace hutch::changes
