#pragma once

#include "history/draft.h"
#include "history/project_listing.h"
#include "plan/plan.h"

namespace hutch::history {

// A draft while a sandbox writes to it.
class RunningDraft {
 public:
  // Starts the draft, or continues the one of that name.
  RunningDraft(sys::EventLoop& loop, const plan::Plan& plan, Clock::time_point run_began);
  RunningDraft(const RunningDraft&) = delete;
  RunningDraft& operator=(const RunningDraft&) = delete;
  ~RunningDraft();

  // File times come from a clock that lags by a few milliseconds. After this, every change that the
  // host makes is stamped later than the draft's beginning.
  void await_clock() const;

  // Call it after teardown. Returns what to tell the user.
  Strings finish();

 private:
  [[nodiscard]] std::string record_changes();

  int64_t run_began_;
  Draft draft_;
  bool worth_keeping_;
  ProjectListing listing_;
};

// Names are shared between sandboxes and drafts, but a draft of held changes doesn't use up its run's name.
void check_no_draft_named(const plan::Plan& plan);

}  // namespace hutch::history
