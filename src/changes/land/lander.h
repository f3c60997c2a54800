#pragma once

#include <map>
#include <set>

#include "changes/sources/scope.h"

// The one way in which the engine writes to the host: for apply and for undo.
namespace hutch::changes {

// Each step's `before` is what the host must still have there.
struct Landing {
  ChangeSet objects;  // They come first, so that no ref ever names a missing one.
  ChangeSet files;
  ChangeSet git_state;          // It comes last, whole, and under git's own locks.
  std::string kept;             // The folder that gets whatever is replaced or removed.
  bool may_take_files = false;  // On a full disk, from where they are.

  [[nodiscard]] bool is_empty() const { return objects.empty() && files.empty() && git_state.empty(); }
};

struct Landed {
  std::map<std::string, Strings> left;  // Paths, by the reason.
  std::set<std::string> left_paths;
  bool has_kept = false;
};

// Waits for the project's turn, and finishes a landing that was cut off. The turn lasts as long as the descriptor.
sys::Fd take_turn(ContentStore& store);
// Drops one that was cut off instead, if it was to keep its files in `folder`.
void abandon_landing(ContentStore& store, const std::string& folder);

// The journal has every step before the first write, so a kill or a full disk loses nothing. No write follows a link,
// and no file is ever half there. If git is at work, or has been, it throws and has changed nothing.
Landed land(ContentStore& store, const Scope& scope, const Landing& landing);

}  // namespace hutch::changes
