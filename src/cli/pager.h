#pragma once

#include "sys/process.h"

namespace hutch::cli {

// While it lives, standard output goes to the user's pager, if that is a terminal that can have one.
class Pager {
 public:
  // No pager from inside `project` is run unless the user names it.
  Pager(bool is_wanted, const std::string& project);
  Pager(const Pager&) = delete;
  Pager& operator=(const Pager&) = delete;
  // Waits for the user to leave it.
  ~Pager();

 private:
  sys::Child process_;
};

}  // namespace hutch::cli
