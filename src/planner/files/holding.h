#pragma once

#include "planner/files/layout.h"

namespace hutch::planner {

// Decides which protected paths get a private copy, whose changes wait in a draft.
class HoldPlanner {
 public:
  // `git_directory` is the repository's common one, and may be empty.
  HoldPlanner(const Site& site, const Layout& layout, const Path& git_directory, Notes& notes);

  // False if changes there could not go to the draft.
  [[nodiscard]] bool can_hold(const Path& path) const;
  // Adds a path that exists. False if it can't be held, and must be read-only instead.
  bool hold(const Resolved& target, const Origin& origin, const sys::Paths& lifted, bool is_loose);
  // Adds one that the host lacks, if an earlier run's draft has it. False if none has.
  bool hold_if_waiting(const Path& path, const Origin& origin, const sys::Paths& lifted);

  // Adds a folder that the host lacks. It is then empty on both sides, so each one's files stay apart.
  void hold_in_advance(const Path& path, const Origin& origin, const sys::Paths& lifted);

  // The hazards in earlier runs' drafts, by their paths in the project.
  [[nodiscard]] sys::Paths waiting_hazards() const;

  // The mount points that the finished layout needs on the host.
  [[nodiscard]] static plan::Holding finish(plan::Holding holding, const Layout& layout);

  plan::Holding holding;
  std::vector<Restrictions::Target> held;
  std::vector<Restrictions::Target> excepted;

 private:
  void add(const Path& path, mode_t type, const Origin& origin, const sys::Paths& lifted, bool is_loose);
  [[nodiscard]] std::string objection_to(const Path& path, const sys::Paths& lifted, int depth);

  const Site& site_;
  const Layout& layout_;
  Notes& notes_;
  std::vector<std::pair<Path, Path>> earlier_;  // Each draft's root, and its upper layer.
  size_t entries_ = 0;
  uint64_t bytes_ = 0;
};

}  // namespace hutch::planner
