#include "history/running.h"

#include <algorithm>
#include <thread>

#include "history/changes.h"
#include "ipc/channel.h"
#include "plan/json.h"
#include "plan/state_paths.h"
#include "sys/error.h"

namespace hutch::history {

RunningDraft::RunningDraft(sys::EventLoop& loop, const plan::Plan& plan, Clock::time_point run_began)
    : run_began_(sys::now_nanoseconds() - std::chrono::nanoseconds(Clock::now() - run_began).count()),
      draft_(plan.state_directory, plan.name, Draft::Access::create),
      worth_keeping_(draft_.has_record()),
      listing_(loop, plan.project, run_began_) {
  if (worth_keeping_) {
    draft_.load();
    if (draft_.holds()) {
      throw sys::Error(sys::format(
          "the draft {} holds protected files for review; discard it, or choose another --name", plan.name));
    }
    if (draft_.project != plan.project.text()) {
      throw sys::Error(
          sys::format("the draft {} belongs to {}; run there, or choose another --name", plan.name, draft_.project));
    }
    if (!draft_.applying.empty())
      throw sys::Error(sys::format("an apply of the draft {} was interrupted; run it again first", plan.name));
    sys::remove_tree(draft_.directory + "/work");
  } else {
    for (const auto& entry : sys::list_directory(draft_.directory))
      sys::remove_tree(sys::format("{}/{}", draft_.directory, entry.name));
    draft_.project = plan.project;
    draft_.created = plan::timestamp();
    draft_.began = run_began_;
  }
  for (const auto& guard : plan.guards) {
    if (!sys::contains(draft_.guards, guard.pattern)) draft_.guards.push_back(guard.pattern);
  }
  draft_.unguarded = plan.unguarded;
  draft_.protects_git |= plan.protects_git;
  draft_.save(worth_keeping_);
  sys::make_directories(draft_.directory + "/work");
  sys::make_directories(draft_.upper());
  sys::must("prepare the draft", ::chmod, draft_.upper().c_str(),
            sys::try_lstat(plan.project).value_or(sys::Stat{}).st_mode | S_IRWXU);
}

RunningDraft::~RunningDraft() {
  // rmdir succeeds only if the command changed nothing.
  if (worth_keeping_ || ::rmdir(draft_.upper().c_str()) != 0) return;
  try {
    draft_.discard();
  } catch (const sys::Error& error) {
    sys::tell(error.what());
  }
}

void RunningDraft::await_clock() const {
  for (int tries = 0; tries < 200 && sys::now_nanoseconds(CLOCK_REALTIME_COARSE) <= run_began_; ++tries)
    std::this_thread::sleep_for(std::chrono::microseconds(100));
}

std::string RunningDraft::record_changes() {
  override_own_permissions();
  const std::vector<Change> changes = find_changes(draft_);
  record_identities(draft_, changes, [this](const std::string& path) { return listing_.existed(path); });
  draft_.save();
  const auto files = std::ranges::count_if(
      changes, [](const Change& change) { return change.involves_a_file() && !change.is_git_data(); });
  return sys::format("{} changed{}", sys::counted(files, "file"),
                     std::ranges::any_of(changes, &Change::is_git_data) ? ", and git's data" : "");
}

Strings RunningDraft::finish() {
  if (::access(draft_.upper().c_str(), R_OK) == 0 && sys::list_directory(draft_.upper()).empty()) return {};
  const auto ends = ipc::Channel::pair();
  sys::Child recorder = sys::fork_child([&] { return ends.second.send(ipc::Warning{record_changes()}) ? 0 : 1; });
  auto news = recorder.wait() == 0 ? ends.first.receive() : std::nullopt;
  const std::string name = sys::shell_word(draft_.name);
  return {sys::format("draft {}: {}", draft_.name,
                      news ? news->as<ipc::Warning>()->text : "its changes could not be counted"),
          sys::format("next: hutch diff {}, then hutch apply {} or hutch discard {}", name, name, name)};
}

void check_no_draft_named(const plan::Plan& plan) {
  if (plan.name.empty() || !sys::try_lstat(plan::drafts_directory(plan.state_directory) / plan.name)) return;
  Draft draft(plan.state_directory, plan.name, Draft::Access::read);
  if (draft.has_record()) draft.load();
  if (!draft.holds()) {
    throw sys::Error(
        sys::format("a draft is named {}; continue it with --draft, discard it, or choose another --name", plan.name));
  }
}

}  // namespace hutch::history
