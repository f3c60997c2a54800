#pragma once

#include "ipc/engine_messages.h"
#include "plan/plan.h"
#include "sys/files.h"

namespace hutch::mounts {

// An unprivileged overlay renames a directory only if no lower layer has a part in it. So before the kernel
// sees such a call in a draft or an image, this replaces the directory with one that the upper layer alone has.
class DraftRenames {
 public:
  // Before this process joins the sandbox, which doesn't have the draft's own directories.
  explicit DraftRenames(const ipc::AnswerCalls& plan);

  [[nodiscard]] bool has_drafts() const { return !layers_.empty(); }
  // Does nothing unless `name` in `parent` is such a directory. If it throws, all is as it was.
  void make_movable(const sys::Fd& parent, const std::string& name, const sys::Path& path) const;

 private:
  struct Layer {
    sys::Path target;
    sys::Fd upper;
  };

  const ipc::AnswerCalls& plan_;
  std::vector<Layer> layers_;
};

}  // namespace hutch::mounts
