#pragma once

#include "plan/plan.h"

// Stored images, and what root has changed in them.
namespace hutch::images {

// Keeps a run's image and changes from being removed, and from a second root, for as long as it exists.
class RootHold {
 public:
  explicit RootHold(const plan::Plan& plan);

  // After the teardown: what root gave to other users in the host's files is the caller's again.
  // False if that failed for some.
  [[nodiscard]] bool give_back(const plan::Plan& plan, const sys::Fd& held_copies) const;

 private:
  std::vector<sys::Fd> locks_;
  int64_t began_ = 0;
};

// A folder in the store in which an image is put together. What a killed process left is removed by the next.
class Staging {
 public:
  Staging(const sys::Path& store, std::optional<plan::SubordinateIds> ids);
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;
  ~Staging();

  sys::Path path;

 private:
  std::optional<plan::SubordinateIds> ids_;
  sys::Fd lock_;
};

// A lock of flock's kinds on a folder that is still in its place. Empty if it is gone, or held and `how` doesn't wait.
sys::Fd try_lock(const sys::Path& directory, int how);

// The first step of a removal, for a folder that the caller has locked. The next sweep finishes it, if need be.
sys::Path move_aside(const sys::Path& directory);

// Removes a project's changes in one step. False if a run is using it.
bool remove_unless_held(const sys::Path& directory, const std::optional<plan::SubordinateIds>& ids);

// Removes what killed pulls and removals left in a folder.
void sweep_leftovers(const sys::Path& folder, const std::optional<plan::SubordinateIds>& ids);

}  // namespace hutch::images
