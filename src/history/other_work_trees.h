#pragma once

#include "git/refs.h"
#include "history/lander.h"
#include "history/setting.h"

namespace hutch::history {

// The checkouts outside the project that share its repository. Someone may have worked in them during the run.
class OtherWorkTrees {
 public:
  explicit OtherWorkTrees(const Setting& setting);

  [[nodiscard]] bool exist() const { return !others_.empty(); }
  // True for the HEAD, index, branch and the like of one of them.
  [[nodiscard]] bool own(const std::string& path) const;
  // Puts back the branches that an undo has moved all the same, through `packed-refs`. Returns their names.
  Strings keep_branches(Lander& lander) const;

 private:
  const Setting& setting_;
  sys::Path common_;
  std::vector<git::WorkTree> others_;
  git::Refs refs_;
};

}  // namespace hutch::history
