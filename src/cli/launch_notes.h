#pragma once

#include "cli/arguments.h"
#include "supervisor/run.h"

namespace hutch::cli {

// Which of a plan's warnings the user has been told before, in this project and with these profiles.
class LaunchNotes {
 public:
  LaunchNotes(const Arguments& arguments, const plan::Plan& plan, const config::Caller& caller);

  // True if a line is new and has a fix that no command can have chosen.
  [[nodiscard]] bool has_offer() const { return !fixes_.empty(); }
  // Shows the new lines and asks whether to save the fixes. The launch must be planned again afterwards.
  void offer(const plan::Plan& plan) const;
  [[nodiscard]] const supervisor::SaidBefore& said() const { return said_; }

 private:
  const Arguments& arguments_;
  const config::Caller& caller_;
  supervisor::SaidBefore said_;
  std::vector<plan::Lack::Option> fixes_;
};

}  // namespace hutch::cli
