#pragma once

#include "plan/plan.h"

namespace hutch::bwrap {

// A bubblewrap command line, as a Plan and what the caller's own process has to do around it.
struct Invocation {
  enum class Action : uint8_t { run, help, version, usage_error };

  Action action = Action::run;
  plan::Plan plan;
  bool level_prefix = false;
  bool user_namespace_is_optional = false;
  int user_namespace = -1;
  int pid_namespace = -1;
  int info_fd = -1;
  int status_fd = -1;
  int map_block_fd = -1;
  Strings warnings;
};

// Reads, and closes, the descriptors that hold arguments and data. Throws on a bad command line.
void translate(Strings words, Invocation& into);

std::string usage(const std::string& program);

}  // namespace hutch::bwrap
