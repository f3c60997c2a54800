#pragma once

#include "history/access.h"
#include "history/drafts/draft.h"
#include "history/drafts/project_listing.h"

namespace hutch::history {

// A draft while a sandbox writes to it.
class RunningDraft {
 public:
  // Starts the draft, or continues the one of that name.
  RunningDraft(sys::EventLoop& loop, const plan::Plan& plan, Clock::time_point run_began);
  RunningDraft(const RunningDraft&) = delete;
  RunningDraft& operator=(const RunningDraft&) = delete;
  ~RunningDraft();

  // After this, every change that the host makes is stamped later than the draft's beginning, though file
  // times come from a clock that lags. And the snapshot of a small project is complete.
  void await_start() const;

  // Call it after teardown. Returns what to tell the user.
  Strings finish();

  [[nodiscard]] const std::string& directory() const { return draft_.directory; }

 private:
  void take_over();
  void begin();
  bool is_empty();
  Strings record_changes();

  const plan::Plan& plan_;
  int64_t run_began_;
  Draft draft_;
  bool worth_keeping_;
  ProjectListing listing_;
  std::optional<Job> snapshot_;
};

// Names are shared between sandboxes and drafts, but a draft of held changes doesn't use up its run's name.
void check_no_draft_named(const plan::Plan& plan);

}  // namespace hutch::history
