#pragma once

#include <deque>
#include <functional>

#include "history/drafts/draft.h"
#include "history/version.h"

namespace hutch::history {

// A path at which the draft differs from the project.
struct Change {
  std::string path;
  std::optional<sys::Stat> host;
  std::optional<sys::Stat> drafted;
  bool replaces_directory = false;  // The draft's directory stands in for all of the host's.
  bool is_covered = false;          // It is in such a directory.
  bool is_too_deep = false;         // Nothing below it was looked at.
  bool is_same = false;  // The draft has a copy of its own, though, which the host's next change won't reach.

  [[nodiscard]] bool host_is_directory() const { return host && S_ISDIR(host->st_mode); }
  [[nodiscard]] bool draft_is_directory() const { return drafted && S_ISDIR(drafted->st_mode); }
  [[nodiscard]] bool involves_a_file() const {
    return (host && !host_is_directory()) || (drafted && !draft_is_directory());
  }
  [[nodiscard]] Version on_host(const Draft& draft) const {
    return host ? Version::of(draft.host_of(path), *host) : Version{};
  }
  [[nodiscard]] Version in_draft(const Draft& draft) const {
    return drafted ? Version::of(draft.upper_of(path), *drafted) : Version{};
  }
};

// Not a vector, whose growing would need twice the memory.
using Changes = std::deque<Change>;

// Parents come before their children. It reads the overlay's upper layer, and only the matching
// parts of the project, so its cost follows the changes.
Changes find_changes(const Draft& draft, bool with_same_files = false);

// Whether the host had a path when the run began; nothing if that isn't known.
using ExistedBefore = std::function<std::optional<bool>(const std::string& path)>;

// Notes the host's side of every change that the draft has not seen before.
void record_identities(Draft& draft, const Changes& changes, const ExistedBefore& existed = {});

// True if the host has changed this path since the draft began.
bool is_in_conflict(const Draft& draft, const Change& change);

// True if the change could make the host run code.
bool is_protected(const Draft& draft, const Change& change);
bool is_protected(const Draft& draft, const std::string& path, bool is_directory);

}  // namespace hutch::history
