#pragma once

#include <functional>

#include "history/draft.h"

namespace hutch::history {

// A path at which the draft differs from the project.
struct Change {
  std::string path;
  std::optional<sys::Stat> host;
  std::optional<sys::Stat> drafted;
  bool replaces_directory = false;  // The draft's directory stands in for all of the host's.

  [[nodiscard]] bool host_is_directory() const { return host && S_ISDIR(host->st_mode); }
  [[nodiscard]] bool draft_is_directory() const { return drafted && S_ISDIR(drafted->st_mode); }
  [[nodiscard]] bool involves_a_file() const {
    return (host && !host_is_directory()) || (drafted && !draft_is_directory());
  }
  [[nodiscard]] bool is_git_data() const { return (sys::format("/{}/", path)).find("/.git/") != std::string::npos; }
};

// Parents come before their children. It reads the overlay's upper layer, and only the matching
// parts of the project, so its cost follows the changes.
std::vector<Change> find_changes(const Draft& draft);

// Whether the host had a path when the run began; nothing if that isn't known.
using ExistedBefore = std::function<std::optional<bool>(const std::string& path)>;

// Notes the host's side of every change that the draft has not seen before.
void record_identities(Draft& draft, const std::vector<Change>& changes, const ExistedBefore& existed = {});

// Turns the user's words into paths relative to the project, and checks that each has a change.
Strings select_paths(const Draft& draft, const Strings& words, const std::vector<Change>& changes);
bool is_selected(const Strings& paths, const std::string& path);

}  // namespace hutch::history
