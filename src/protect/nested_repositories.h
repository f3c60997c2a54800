#pragma once

#include <cstdint>

#include "sys/files.h"
#include "sys/process.h"

namespace hutch::protect {

// Looks below a project for repositories whose config or hooks were written during a run. Nothing
// may walk a whole project, so the search follows the directories that changed, and spends at most
// a tenth of the run's time on the others.
class NestedRepositories {
 public:
  explicit NestedRepositories(std::string project) : project_(std::move(project)) {}

  // Their `.git` entries, or the folders of bare ones.
  [[nodiscard]] Strings find_changed() const;
  // True if the run made it. If the file system can't tell, false.
  [[nodiscard]] bool is_new(const std::string& path) const;

 private:
  [[nodiscard]] bool was_configured(const std::string& dot_git) const;

  std::string project_;
  Clock::time_point began_ = Clock::now();
  int64_t began_at_ = sys::now_nanoseconds();
  int64_t earliest_stamp_ = sys::now_nanoseconds(CLOCK_REALTIME_COARSE);  // File times lag the clock.
};

}  // namespace hutch::protect
