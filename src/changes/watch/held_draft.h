#pragma once

#include "changes/sources/draft.h"
#include "plan/plan.h"
#include "sys/glob.h"

namespace hutch::changes {

// The draft in which a run's changes to protected files wait. It is made at first need, and locked
// only while it is written, so it can be applied during the run.
class HeldDraft {
 public:
  struct Edit {
    enum class Kind : uint8_t { write, remove, forget };

    Kind kind;
    sys::Path path;
    std::optional<sys::Stat> host;  // What the command's change started from.
    std::string source;
    int directory = AT_FDCWD;  // Of that.
  };

  // A change of an earlier run in this project, which the host has neither taken nor overwritten.
  struct Waiting {
    sys::Path path;
    std::string draft;
    std::string file;  // In that draft.
    bool is_removal;
  };

  explicit HeldDraft(const ipc::WatchRun& run);

  // The oldest first.
  [[nodiscard]] std::vector<Waiting> find_waiting() const;
  // The run has started from this change, so its own change to that path takes the earlier one's place.
  void continue_from(const Waiting& waiting);

  // Throws EAGAIN if an `apply` has the draft.
  void save(const std::vector<Edit>& edits);

  // Moves paths from the host into the draft, and then has `refill` make what shall be there instead. Returns the
  // places of what it has kept apart, where no later run gets to see it.
  Strings take(const sys::Paths& paths, const std::function<void()>& refill);

  // From the next save on, `apply` lands this path only if it is named.
  void protect(const sys::Path& path) { protected_.insert(sys::escape_glob(path)); }
  [[nodiscard]] bool has_saved_within(const sys::Path& top) const;

  // Those that `save` has put in the draft, and that are still there.
  [[nodiscard]] sys::Paths saved() const;
  // With those of earlier runs.
  [[nodiscard]] sys::Paths pending() const;
  // The command that lands them.
  [[nodiscard]] std::string landing(const sys::Paths& paths) const;
  // `what_was` ends in "was".
  [[nodiscard]] std::string how_to_land(const std::string& what_was, const sys::Path& path) const;

  [[nodiscard]] const std::string& name() const { return name_; }

  bool has_ended = false;

 private:
  Draft open(ContentStore& store);
  void release_earlier(ContentStore& store, const Edit& edit);
  [[nodiscard]] sys::Path list() const;

  const ipc::WatchRun& run_;
  sys::Path project_;
  std::string name_;
  std::set<sys::Path> saved_;
  std::set<std::string> protected_;
  std::map<sys::Path, std::pair<Waiting, sys::Stat>> continued_;
};

}  // namespace hutch::changes
