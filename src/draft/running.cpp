#include "draft/running.h"

#include <algorithm>
#include <thread>

#include "draft/changes.h"
#include "protocol/channel.h"
#include "protocol/json.h"
#include "protocol/state_paths.h"
#include "sys/error.h"

namespace hutch::draft {

RunningDraft::RunningDraft(sys::EventLoop& loop, const protocol::Plan& plan, Clock::time_point run_began)
    : run_began_(sys::now_nanoseconds() - std::chrono::nanoseconds(Clock::now() - run_began).count()),
      draft_(plan.state_directory, plan.name, Draft::Access::create),
      worth_keeping_(draft_.has_record()),
      census_(loop, plan.project, run_began_) {
  if (worth_keeping_) {
    draft_.load();
    if (draft_.project != plan.project) {
      throw sys::Error("the draft " + plan.name + " belongs to " + draft_.project +
                       "; run there, or choose another --name");
    }
    if (!draft_.applying.empty())
      throw sys::Error("an apply of the draft " + plan.name + " was interrupted; run it again first");
    sys::remove_tree(draft_.directory + "/work");
  } else {
    for (const auto& entry : sys::list_directory(draft_.directory))
      sys::remove_tree(draft_.directory + "/" + entry.name);
    draft_.project = plan.project;
    draft_.created = protocol::timestamp();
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
  record_identities(draft_, changes, [this](const std::string& path) { return census_.existed(path); });
  draft_.save();
  const auto files = std::ranges::count_if(
      changes, [](const Change& change) { return change.involves_a_file() && !change.is_git_data(); });
  return sys::counted(files, "file") + " changed" +
         (std::ranges::any_of(changes, &Change::is_git_data) ? ", and git's data" : "");
}

Strings RunningDraft::finish() {
  if (::access(draft_.upper().c_str(), R_OK) == 0 && sys::list_directory(draft_.upper()).empty()) return {};
  const auto ends = protocol::Channel::pair();
  sys::Child recorder = sys::fork_child([&] { return ends.second.send(protocol::Warning{record_changes()}) ? 0 : 1; });
  auto news = recorder.wait() == 0 ? ends.first.receive() : std::nullopt;
  const std::string name = sys::shell_word(draft_.name);
  return {
      "draft " + draft_.name + ": " + (news ? news->as<protocol::Warning>()->text : "its changes could not be counted"),
      "next: hutch diff " + name + ", then hutch apply " + name + " or hutch discard " + name};
}

void check_no_draft_named(const protocol::Plan& plan) {
  if (!plan.name.empty() && sys::try_lstat(protocol::drafts_directory(plan.state_directory) + "/" + plan.name)) {
    throw sys::Error("a draft is named " + plan.name +
                     "; continue it with --draft, discard it, or choose another --name");
  }
}

}  // namespace hutch::draft
