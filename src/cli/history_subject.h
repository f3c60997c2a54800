#pragma once

#include "cli/arguments.h"
#include "history/drafts/draft.h"
#include "history/timeline.h"

namespace hutch::cli {

// What a name stands for. A run with checkpoints can have a draft of held changes as well.
struct Subject {
  std::string name;
  std::optional<history::Timeline> run;
  std::optional<history::Draft> draft;  // Open for reading.

  [[nodiscard]] const history::Setting& setting() const { return run ? run->setting : *draft; }
  [[nodiscard]] const std::string& directory() const { return run ? run->directory : draft->directory; }
};

sys::Path state_directory();

// The runs and drafts of the innermost project that has some and holds the caller's directory. The latest is first.
std::vector<history::Timeline> timelines_here();

// Where the checkpoints of the run `name` are, if it has any.
std::optional<std::string> find_run(const std::string& name);

// With no name, the latest of those. Throws if there is none.
Subject find_subject(std::string name);

// For `[NAME] [--] PATH...`.
std::pair<std::string, Strings> name_and_paths(const Arguments& arguments);

// Runs `body` with the right to read and write all that a run or draft can hold.
int with_access_to(const history::Setting& setting, const std::function<int()>& body);

}  // namespace hutch::cli
