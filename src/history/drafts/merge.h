#pragma once

#include "history/workbench.h"

namespace hutch::history {

struct Merged {
  enum class Outcome : uint8_t { clean, hosts_stays, has_markers, impossible };

  Outcome outcome = Outcome::impossible;
  mode_t mode = 0;
  std::string text;  // The result, or why there is none.
};

// Three-way, for a path that both sides have changed.
Merged merge(Workbench& bench, const std::optional<Version>& base, const Version& host, const Version& drafted);

}  // namespace hutch::history
