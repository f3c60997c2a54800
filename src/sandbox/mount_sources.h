#pragma once

#include "protocol/plan.h"
#include "sys/fd.h"

namespace hutch::sandbox {

// The detached mounts that a view's steps will attach. They are all taken before the first step,
// while the host's tree is still in sight and unchanged.
class MountSources {
 public:
  // `given` holds, by index of step, the mounts that are already made. A tmpfs for
  // scratch may cover the directory `scratch_point`.
  MountSources(const protocol::View& view, std::vector<sys::Fd> given, const char* scratch_point);

  // Empty for a step that mounts nothing, or whose mount can be made at any time.
  sys::Fd take(size_t step) { return std::move(mounts_.at(step)); }

  // Unmounts the scratch space, which leaving the old root would do too.
  void drop_scratch();

 private:
  sys::Fd acquire_from_host(const protocol::MountStep& step) const;
  sys::Fd acquire_from_scratch(const protocol::MountStep& step, size_t index);

  const protocol::View& view_;
  std::vector<sys::Fd> mounts_;
  const char* scratch_point_;
  sys::Fd scratch_;
};

// True if the view starts with the host's whole tree, which is then restricted where it is:
// cloning it costs as much again as the new namespace did.
bool starts_in_place(const protocol::View& view);

uint64_t mount_attributes(const protocol::MountStep& step);
uint64_t mount_propagation(const protocol::View& view);

}  // namespace hutch::sandbox
