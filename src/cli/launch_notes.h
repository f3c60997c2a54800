#pragma once

#include "cli/arguments.h"
#include "plan/plan.h"

namespace hutch::cli {

// Which of a plan's warnings the user has been told before, in this project and with these profiles.
class LaunchNotes {
 public:
  LaunchNotes(const Arguments& arguments, const plan::Plan& plan, const config::Caller& caller);

  // True if a line is new and has a fix that no command can have chosen.
  [[nodiscard]] bool has_offer() const { return !fixes_.empty(); }
  // Shows the new lines and asks whether to save the fixes. The launch must be planned again afterwards.
  void offer(const plan::Plan& plan) const;
  // Leaves the launch only new lines and dangers to say. The others wait for the command to fail.
  void leave_out_repeats(plan::Plan& plan) const;

 private:
  const Arguments& arguments_;
  const config::Caller& caller_;
  std::optional<plan::Memo> memo_;  // If it has changed.
  Strings repeats_;
  std::vector<plan::Lack::Option> fixes_;
};

}  // namespace hutch::cli
