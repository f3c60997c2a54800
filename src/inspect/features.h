#pragma once

#include "config/caller.h"
#include "sys/text.h"

namespace hutch::inspect {

struct Check {
  std::string id;
  bool required = false;
  bool ok = false;
  std::string detail;
  std::string remedy;
};

// Tries each thing that hutch uses, for real, in a throwaway process.
std::vector<Check> check_features(const config::Caller& caller);

}  // namespace hutch::inspect
