#pragma once

#include "plan/plan.h"
#include "sys/fd.h"

namespace hutch::sandbox {

// A tmpfs for the files that cover hidden paths and stand in for the host's. It is mounted on
// `point` at first need: before Linux 6.15 only an attached mount can be cloned.
class Scratch {
 public:
  explicit Scratch(const char* point) : point_(point) {}

  // The detached mount for a hide, data or temporary overlay step. `index` tells steps apart.
  sys::Fd make_mount(const plan::MountStep& step, size_t index);
  void prepare();
  // Unmounts it, which leaving the old root would do too.
  void drop();

 private:
  const char* point_;
  sys::Fd mount_;
};

// The detached mounts that a view's steps will attach. They are all taken before the first step,
// while the host's tree is still in sight and unchanged.
class MountSources {
 public:
  // `given` holds, by index of step, the mounts that are already made.
  MountSources(const plan::View& view, std::vector<sys::Fd> given, Scratch& scratch);

  // Empty for a step that mounts nothing, or whose mount can be made at any time.
  sys::Fd take(size_t step) { return std::move(mounts_.at(step)); }

 private:
  sys::Fd acquire_from_host(const plan::MountStep& step) const;

  const plan::View& view_;
  std::vector<sys::Fd> mounts_;
};

// True if the view starts with the host's whole tree, which is then restricted where it is:
// cloning it costs as much again as the new namespace did.
bool starts_in_place(const plan::View& view);

bool is_made_in_scratch(const plan::MountStep& step);
uint64_t mount_attributes(const plan::MountStep& step);
uint64_t mount_propagation(const plan::View& view);

}  // namespace hutch::sandbox
