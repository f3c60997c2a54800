#pragma once

#include "sys/process.h"

namespace hutch::cli {

// While it lives, standard output goes to the user's pager, if that is a terminal that can have one.
class Pager {
 public:
  // No pager that a run could have written is started unless the user names it.
  explicit Pager(bool is_wanted);
  Pager(const Pager&) = delete;
  Pager& operator=(const Pager&) = delete;
  // Waits for the user to leave it.
  ~Pager();

 private:
  sys::Child process_;
};

}  // namespace hutch::cli
