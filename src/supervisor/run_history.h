#pragma once

#include "history/drafts/running.h"
#include "history/keeper.h"
#include "history/timeline.h"
#include "ipc/plea.h"

namespace hutch::supervisor {

// A run's draft, or its first and last checkpoints; and those that are asked for meanwhile.
class RunHistory {
 public:
  // Returns once the project is safe to change. What the user must hear goes to the report.
  RunHistory(sys::EventLoop& loop, const plan::Plan& plan, plan::Report& report, Clock::time_point began, bool quiet);

  // Just before the command may start. Returns what is worth saying.
  Strings start();
  // For the user. Returns the label.
  std::string take(const std::string& label);
  // For the command. Nothing while the answer is open; `on_answer` is called when it no longer is.
  std::optional<std::string> judge(const ipc::Plea& plea, bool is_new);
  std::function<void()> on_answer;
  // After the review of protected files. Returns what is worth saying.
  Strings finish();

 private:
  [[nodiscard]] history::Job::Work work_for(const std::string& label, history::Checkpoint::Taker taker) const;
  void hear_job();

  sys::EventLoop& loop_;
  const plan::Plan& plan_;
  std::optional<history::RunningDraft> draft_;
  std::optional<history::Keeper> keeper_;
  std::string why_none_ = "this sandbox has neither --undo nor --draft";
  std::optional<history::Job> job_;
  sys::Watch job_watch_;
  std::string answer_;
  std::string failure_;
  Clock::time_point allowance_spent_ = Clock::time_point::min();
};

}  // namespace hutch::supervisor
