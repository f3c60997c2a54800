#pragma once

#include <optional>

#include "ipc/engine.h"
#include "ipc/plea.h"
#include "plan/report.h"
#include "sys/event_loop.h"

namespace hutch::supervisor {

// A run's draft, or its first and last checkpoints; and those that are asked for meanwhile. The engine does the work.
class RunHistory {
 public:
  // Returns once the project is safe to change. What the user must hear goes to the report.
  RunHistory(sys::EventLoop& loop, const plan::Plan& plan, plan::Report& report, const std::string& agent, bool quiet);
  RunHistory(const RunHistory&) = delete;
  RunHistory& operator=(const RunHistory&) = delete;
  ~RunHistory();

  // Just before the command may start. Returns what is worth saying.
  Strings start();

  [[nodiscard]] bool is_kept() const { return engine_.has_value(); }

  // For the user. Returns the label.
  std::string take(const std::string& label);

  // For the command. Nothing while the answer is open; `on_answer` is called when it no longer is.
  std::optional<std::string> judge(const ipc::Plea& plea, bool is_new);
  std::function<void()> on_answer;

  // Where what the command has left outside the project is kept. Empty if the run has no draft or checkpoints.
  [[nodiscard]] sys::Path place_for_leftovers() const;

  // After the review of protected files. Returns what is worth saying.
  Strings finish();

 private:
  void begin(const std::string& agent);
  void separate_links(plan::Report& report);
  void hear_checkpoint();

  sys::EventLoop& loop_;
  const plan::Plan& plan_;
  std::string name_;
  bool quiet_;
  std::optional<ipc::Engine> engine_;  // It outlives a supervisor that is killed.
  Strings notices_;
  std::string why_none_ = "this sandbox has neither --undo nor --draft";
  std::optional<ipc::Engine> checkpoint_;
  sys::Watch checkpoint_watch_;
  std::string answer_;
  std::string failure_;
  bool is_idle_ = false;
  Clock::time_point allowance_spent_ = Clock::time_point::min();
};

}  // namespace hutch::supervisor
