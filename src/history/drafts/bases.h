#pragma once

#include <memory>

#include "history/drafts/changes.h"
#include "history/store/store.h"

namespace hutch::history {

// The snapshot of the project that a draft's run takes in the background.
struct Start {
  int64_t began = 0;
  ObjectId tree;
};

Start read_start(const std::string& draft_directory);
void write_start(const std::string& draft_directory, const Start& start);

// What a draft's changes started from. The host has that until it changes a file; from then on, the
// draft's own copy or that snapshot must.
class Bases {
 public:
  // `also_known` has a say where the snapshot has none.
  explicit Bases(Draft& draft, ExistedBefore also_known = {}) : draft_(draft), also_known_(std::move(also_known)) {}

  // The changes that are the draft's own doing, and have not landed. It brings the identities up to date.
  Changes pending() { return pending_among(find_changes(draft_)); }
  // Nothing if it is not known.
  std::optional<Version> of(const Change& change);
  // Notes all that the draft has touched, and copies bases while they can be had. True if the record has changed.
  bool keep() { return keep_for(find_changes(draft_, true)); }
  // Both of those, from one comparison with the project.
  Changes keep_and_list_pending();

  [[nodiscard]] Version version_of(const Base& base) const;
  // Takes a copy into the draft's objects. Nothing for a file that is too large.
  std::optional<Base> copy_of(const Version& version);

 private:
  std::vector<Entry> trail_at_start(const std::string& path);
  std::optional<bool> existed(const std::string& path);
  bool is_spent(const Change& change);
  Changes pending_among(Changes changes);
  bool keep_for(const Changes& touched);

  Draft& draft_;
  ExistedBefore also_known_;
  Objects objects_ = draft_.objects();
  Start start_ = read_start(draft_.directory);
  std::unique_ptr<Store> store_;
};

}  // namespace hutch::history
