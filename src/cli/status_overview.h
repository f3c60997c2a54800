#pragma once

#include "cli/status_changes.h"
#include "cli/status_states.h"
#include "config/caller.h"
#include "supervisor/registry/endings.h"

namespace hutch::cli {

// All that `hutch status` knows of a project at one moment.
struct Overview {
  struct Sandbox {
    LiveState live;
    std::optional<Changes> changes;
  };
  struct Draft {
    ipc::DraftList::Row row;
    std::optional<Changes> changes;
  };

  sys::Path project;
  std::vector<Sandbox> sandboxes;
  std::vector<Draft> drafts;  // Not applied. A live one is among the sandboxes instead, unless it is of held changes.
  std::vector<supervisor::Ending> endings;
  size_t live_elsewhere = 0;
  Strings problems;
};

// Makes overviews of the caller's project, and repeats only the work whose result may have changed.
class Overviewer {
 public:
  Overviewer(sys::EventLoop& loop, Milliseconds patience);

  // Looks at everything again, and begins to count the changes.
  void look();
  // Takes in the counts that are done.
  void collect_counts();

  const config::Caller caller;
  Overview latest;
  ChangeCounter counter;

 private:
  [[nodiscard]] std::string draft_version(const std::string& name) const;
  void list_drafts();

  Clock::time_point began_ = Clock::now();
  StateSurvey states_;
  std::string drafts_version_;
  ipc::DraftList drafts_;
};

// For a launch: one line on what waits in its project, or nothing.
std::string mention_waiting_work(const config::Caller& caller, const plan::Plan& plan);

}  // namespace hutch::cli
