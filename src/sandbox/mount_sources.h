#pragma once

#include "plan/plan.h"
#include "sys/fd.h"

namespace hutch::sandbox {

// A tmpfs for the files that cover hidden paths and stand in for the host's. It is mounted on
// `point` at first need: before Linux 6.15 only an attached mount can be cloned.
class Scratch {
 public:
  // `size` is a limit, unless it is 0.
  explicit Scratch(const char* point, uint64_t size = 0) : point_(point), size_(size) {}

  static constexpr const char* loose_prefix = "loose";

  // The name that a step's file or folder has in here. A copy's is the same whatever its index.
  static std::string name_of(const plan::MountStep& step, size_t index = 0);

  // The detached mount for a hide, data, copy or temporary overlay step. `index` tells steps apart.
  sys::Fd make_mount(const plan::MountStep& step, size_t index);
  // The detached root of a view that is on an image.
  sys::Fd make_image_root(const plan::View& view);

  // Attaches a mount in here, so that it can be cloned.
  void park(const sys::Fd& mount);
  // The root, which is of use after it has been unmounted too. Empty if nothing has needed it.
  [[nodiscard]] const sys::Fd& root() const { return mount_; }
  void prepare();
  // Unmounts it, which leaving the old root would do too.
  void drop();

 private:
  const char* point_;
  uint64_t size_;
  sys::Fd mount_;
  size_t parked_ = 0;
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

bool starts_on_image(const plan::View& view);

bool is_made_in_scratch(const plan::MountStep& step);
uint64_t mount_attributes(const plan::MountStep& step);
uint64_t mount_propagation(const plan::View& view);

}  // namespace hutch::sandbox
