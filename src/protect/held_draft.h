#pragma once

#include "changes/sources/draft.h"
#include "plan/plan.h"

namespace hutch::protect {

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
  };

  // A change of an earlier run in this project, which the host has neither taken nor overwritten.
  struct Waiting {
    sys::Path path;
    std::string draft;
    std::string file;  // In that draft.
    bool is_removal;
  };

  HeldDraft(const plan::Plan& plan, std::string run_name) : plan_(plan), name_(std::move(run_name)) {}

  // The oldest first.
  [[nodiscard]] std::vector<Waiting> find_waiting() const;
  // The run has started from this change, so its own change to that path takes the earlier one's place.
  void continue_from(const Waiting& waiting);

  // Sources are relative to `directory`. Throws EAGAIN if an `apply` has the draft.
  void save(const std::vector<Edit>& edits, int directory);
  // Moves a path from the host into the draft, and then has `refill` make what shall be there instead.
  void take(const sys::Path& path, const std::function<void()>& refill);

  [[nodiscard]] bool can_take(const sys::Path& path) const;
  // Those that `save` has put in the draft, and that are still there.
  [[nodiscard]] sys::Paths saved() const;
  // The command that lands them.
  [[nodiscard]] std::string landing(const sys::Paths& paths) const;
  [[nodiscard]] const std::string& name() const { return name_; }

 private:
  changes::Draft open(changes::ContentStore& store);
  void release_earlier(changes::ContentStore& store, const Edit& edit);
  [[nodiscard]] sys::Path list() const;

  const plan::Plan& plan_;
  std::string name_;
  std::set<sys::Path> saved_;
  std::map<sys::Path, std::pair<Waiting, sys::Stat>> continued_;
};

}  // namespace hutch::protect
