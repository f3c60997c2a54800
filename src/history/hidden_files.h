#pragma once

#include <set>

#include "history/timeline.h"

namespace hutch::history {

// The files that were hidden from a run. A change to one is the user's own, and their content is shown to nobody.
class HiddenFiles {
 public:
  HiddenFiles(Store& store, const Timeline& run);

  // The hidden path at or above this one, or null.
  [[nodiscard]] const std::string* covering(const std::string& path) const;
  // True also for one that has gone along with its folder to another path.
  [[nodiscard]] bool includes(const std::string& path, const Entry& one, const Entry& other) const;

 private:
  const Strings& paths_;
  std::set<std::pair<std::string, ObjectId>> versions_;  // By name.
};

}  // namespace hutch::history
