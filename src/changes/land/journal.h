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
std::optional<Journal> read_journal(const ContentStore& store);

}  // namespace hutch::changes
