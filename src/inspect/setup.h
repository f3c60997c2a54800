#pragma once

#include <functional>

#include "plan/plan.h"
#include "planner/facts.h"

namespace hutch::inspect {

// One thing about how the user's set-up of an agent fares inside.
struct Finding {
  enum class Kind : uint8_t {
    refused,   // The launch would not start.
    missing,   // Something won't work.
    withheld,  // A secret stays outside, as it should unless something needs it.
    note,
  };

  Kind kind = Kind::note;
  plan::Lack lack;
};

std::string_view name_of(Finding::Kind kind);

// From the notes and refusals of the plan that `make_plan` makes. It starts nothing.
std::vector<Finding> check_setup(const std::string& program, const std::function<plan::Plan()>& make_plan,
                                 const planner::Facts& facts);

}  // namespace hutch::inspect
