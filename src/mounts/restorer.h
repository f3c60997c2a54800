#pragma once

#include <map>

#include "mounts/workshop.h"

namespace hutch::mounts {

// Puts dropped mounts back in a running sandbox, which this process joins.
class Restorer {
 public:
  // `copies` is the folder that has the view's copies, if it has any.
  Restorer(const plan::View& view, sys::Fd mount_namespace, const sys::Fd& copies);

  // Does ahead of time what would slow the first `restore`.
  void prepare() { workshop_.prepare(); }
  [[nodiscard]] int scratch() const { return workshop_.scratch(); }
  // For a step whose copy the engine has made there.
  void adopt(const plan::MountStep& step, size_t index);
  // For one whose copy is a file in view.
  void adopt(const sys::Path& original, uint64_t inode, size_t index);
  [[nodiscard]] int proc() const { return workshop_.proc(); }
  // Covers the step's target if it exists and lacks that mount. True if it did. `index` tells steps apart.
  bool restore(plan::MountStep step, size_t index);

 private:
  struct Spare {
    sys::Fd mount;
    bool is_parked = false;
  };

  sys::Fd make_cover(const plan::MountStep& step, size_t index);

  Workshop workshop_;
  sys::Fd copies_;
  std::map<size_t, Spare> spares_;  // Of the copies, by index of step.
};

}  // namespace hutch::mounts
