#pragma once

#include <sys/types.h>

#include <functional>
#include <vector>

namespace hutch::sandbox {

// Stops the sandbox's processes, and lets them go on. Those that were stopped already stay so.
class Freezer {
 public:
  void freeze(const std::function<bool(pid_t)>& is_spared);
  void thaw();

 private:
  std::vector<pid_t> frozen_;  // Parents first.
};

}  // namespace hutch::sandbox
