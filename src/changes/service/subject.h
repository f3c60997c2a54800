#pragma once

#include <optional>

#include "changes/sources/draft.h"
#include "changes/sources/timeline.h"

namespace hutch::changes {

// What a name stands for. A run with checkpoints can have a draft of held changes as well.
struct Subject {
  std::string name;
  std::optional<Timeline> run;
  std::optional<Draft> draft;  // Open for reading.

  [[nodiscard]] const Scope& scope() const { return run ? run->scope : *draft; }
};

// Finds runs and drafts. It reads only hutch's own records, so it may come before the confinement.
struct Catalogue {
  sys::Path state_directory;
  sys::Path here;

  // Those of the innermost project that has some and holds `here`. The latest is first.
  [[nodiscard]] std::vector<Timeline> timelines(Strings& problems) const;
  // Where the checkpoints of the run `name` are, if it has any.
  [[nodiscard]] std::optional<std::string> find_run(const std::string& name) const;
  // With no name, the latest. Throws if there is none, or if the person could mean another.
  [[nodiscard]] Subject find(std::string name) const;
  [[nodiscard]] ipc::DraftList list_drafts() const;
  [[nodiscard]] ipc::RunList list_runs() const;
};

}  // namespace hutch::changes
