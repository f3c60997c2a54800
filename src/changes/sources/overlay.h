#pragma once

#include "changes/sources/draft.h"

namespace hutch::changes {

// A draft's files as its command sees them: its own, over the project as the draft found it.
class Overlay {
 public:
  // As they are now.
  Overlay(ContentStore& store, const Draft& draft);
  // As at one of its checkpoints.
  Overlay(ContentStore& store, const Draft& draft, const ObjectId& checkpoint);

  [[nodiscard]] Entry at(const std::string& path) const;
  // What the draft's change of that path starts from.
  [[nodiscard]] Entry base(const std::string& path) const;
  [[nodiscard]] Side side() const {
    return [this](const std::string& path) { return at(path); };
  }
  [[nodiscard]] Side base_side() const {
    return [this](const std::string& path) { return base(path); };
  }

  // What the draft has done, and has not landed.
  [[nodiscard]] ChangeSet pending() const;
  // The same one at a time, and in no order.
  void visit_pending(const std::function<void(Change)>& take) const;
  // True if the draft has written or removed something at or below that path.
  [[nodiscard]] bool has_touched(const std::string& path) const;
  [[nodiscard]] ChangeSet changes_since(const Overlay& earlier) const;

  // Copies git's refs and indexes, which a live draft could change. False if one has been changed since it was seen.
  bool freeze_git();

  Entries bases;

 private:
  [[nodiscard]] Entry lower(const std::string& path) const;
  void note(const std::string& path, Entry entry);
  void note_removals_below(const std::string& path, const Entry& folder);
  void add_if_changed(ChangeSet& changes, Change change) const;

  ContentStore& store_;
  const Draft& draft_;
  ObjectId tree_;
  Entries own_;  // With an empty entry for each path that it has removed.
};

// The same for git's index, whatever that has cached of the files. Otherwise, the same mode and content.
bool are_equivalent(const ContentStore& store, const Scope& scope, const std::string& path, const Entry& one,
                    const Entry& other);

}  // namespace hutch::changes
