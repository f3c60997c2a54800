#include "supervisor/run_history.h"

#include "history/checkpoint.h"

namespace hutch::supervisor {
namespace {

using Taker = history::Checkpoint::Taker;

// The command gets one more checkpoint each interval, and can save up a few.
constexpr std::chrono::seconds checkpoint_interval{5};
constexpr int most_saved_up = 5;

}  // namespace

RunHistory::RunHistory(sys::EventLoop& loop, const plan::Plan& plan, plan::Report& report, Clock::time_point began,
                       bool quiet)
    : loop_(loop), plan_(plan) {
  if (plan.project_mode == plan::ProjectMode::draft) {
    draft_.emplace(loop, plan, began);
    return;
  }
  history::check_no_draft_named(plan);
  try {
    if (plan.undo.is_on) keeper_.emplace(plan, report.name, quiet);
  } catch (const sys::Error& error) {
    if (plan.undo.is_required)
      throw sys::Error(sys::format("{}; --no-undo runs without one", error.what()), error.code());
    why_none_ = error.what();
    report.warnings.push_back(sys::format("this run can't be undone: {}", why_none_));
    report.unenforced.push_back({"undo", why_none_, "--draft"});
  }
}

Strings RunHistory::start() {
  if (draft_) draft_->await_start();
  if (!keeper_) return {};
  keeper_->confirm();
  return keeper_->notices;
}

history::Job::Work RunHistory::work_for(const std::string& label, Taker taker) const {
  if (!draft_ && !keeper_) throw sys::Error(why_none_);
  return [this, label, taker](const ipc::Channel&) {
    return Strings{history::take_checkpoint(plan_.state_directory, draft_ ? draft_->directory() : keeper_->directory,
                                            label, taker)};
  };
}

std::string RunHistory::take(const std::string& label) {
  return history::Job(plan_, work_for(label, Taker::user)).answer().at(0);
}

std::optional<std::string> RunHistory::judge(const ipc::Plea& plea, bool is_new) {
  if (!is_new) return job_ ? std::nullopt : std::optional(answer_);
  if (!plan_.undo.is_on) return "this sandbox has no --undo";
  if (job_) return "one is being taken";
  const auto now = Clock::now();
  const auto spent = std::max(allowance_spent_, now - (most_saved_up * checkpoint_interval)) + checkpoint_interval;
  if (spent > now)
    return sys::format("too many were asked for; one more can be every {} s", checkpoint_interval.count());
  allowance_spent_ = spent;
  job_.emplace(plan_, work_for(plea.checkpoint.value_or(""), Taker::command));
  job_watch_ = loop_.on(job_->fd(), [this] { hear_job(); });
  return std::nullopt;
}

void RunHistory::hear_job() {
  try {
    answer_ = sys::format("{} {}", ipc::plea_granted, job_->answer().at(0));
  } catch (const sys::Error& error) {
    // The reason may name the host's files.
    answer_ = error.code() == 0 || error.code() == EFBIG ? error.what() : sys::describe_errno(error.code());
    if (error.code() != 0) failure_ = error.what();
  }
  job_.reset();
  on_answer();
  job_watch_.reset();
}

Strings RunHistory::finish() {
  job_watch_.reset();
  job_.reset();
  Strings lines = draft_ ? draft_->finish() : keeper_ ? keeper_->finish() : Strings{};
  if (!failure_.empty()) lines.push_back("a checkpoint that the command asked for failed: " + failure_);
  // A full-screen program has covered the warning at the start.
  if (plan_.undo.is_on && !draft_ && !keeper_) lines.emplace_back("this run had no checkpoint, so it can't be undone");
  draft_.reset();
  keeper_.reset();
  return lines;
}

}  // namespace hutch::supervisor
