#include "cli/status_overview.h"

#include <algorithm>

#include "plan/state_paths.h"
#include "sys/error.h"
#include "sys/files.h"

namespace hutch::cli {
namespace {

// As records spell a path.
std::string recorded_form(const std::string& path) { return sys::printable(path, "\t\n"); }

std::optional<sys::Path> repository_around(const config::Caller& caller) {
  for (sys::Path folder = caller.directory; !caller.home.is_within(folder); folder = folder.parent()) {
    if (sys::try_lstat(folder / ".git")) return folder;
  }
  return std::nullopt;
}

// Which projects' work is shown. A run in a repository's folder has that folder as its project, and is shown too.
class StatusScope {
 public:
  StatusScope(const config::Caller& caller, const Strings& projects) {
    const auto repository = repository_around(caller);
    top = repository.value_or(caller.directory);
    has_folders_ = repository.has_value();
    const auto has_work = [&] { return std::ranges::any_of(projects, [&](const auto& one) { return has(one); }); };
    const sys::Path first = top;
    for (; !has_work() && !top.is_root(); has_folders_ = false) top = top.parent();
    if (!has_work()) top = first;
  }

  [[nodiscard]] bool has(const std::string& project) const {
    return has_folders_ ? sys::is_within(recorded_form(project), recorded_form(top))
                        : recorded_form(project) == recorded_form(top);
  }

  sys::Path top;

 private:
  bool has_folders_ = false;
};

bool is_live_draft(const ipc::DraftList::Row& draft, const std::vector<supervisor::Record>& records) {
  return !draft.is_held && std::ranges::count(records, draft.name, &supervisor::Record::name) > 0;
}

// Without the engine, which most launches then need not start.
bool may_have_drafts(const plan::Plan& plan) {
  for (const sys::Path& list : {plan::checkpoints_directory(plan.state_directory, plan.project) / "drafts",
                                plan::held_list(plan.state_directory, plan.project)}) {
    for (const auto& entry : sys::try_list_directory(list)) {
      if (entry.name != plan.name &&
          sys::try_lstat(plan::drafts_directory(plan.state_directory) / entry.name / "draft.json"))
        return true;
    }
  }
  return false;
}

}  // namespace

Overviewer::Overviewer(sys::EventLoop& loop, Milliseconds patience)
    : caller(config::Caller::current()), counter(loop), states_(patience) {}

std::string Overviewer::draft_version(const std::string& name) const {
  const auto record = sys::try_lstat(plan::drafts_directory(caller.state_directory) / name / "draft.json");
  return record ? sys::format("{}/{}/{}/", name, record->st_ino, sys::nanoseconds(record->st_ctim)) : "";
}

void Overviewer::list_drafts() {
  std::string version;
  for (const auto& entry : sys::try_list_directory(plan::drafts_directory(caller.state_directory)))
    version += draft_version(entry.name);
  if (std::exchange(drafts_version_, version) == version) return;
  try {
    drafts_ = ipc::Engine().ask<ipc::DraftList>(ipc::ListDrafts{});
  } catch (const sys::Error& error) {
    drafts_ = {.problems = {sys::format("cannot list the drafts: {}", error.what())}};
  }
  std::erase_if(drafts_.rows, std::mem_fn(&ipc::DraftList::Row::is_applied));
}

void Overviewer::look() {
  const supervisor::Registry registry(caller.runtime_directory, false);
  std::vector<supervisor::Record> records = registry.live();
  // An MCP server's requests are among its agent's.
  std::erase_if(records, [](const auto& run) { return run.project.find("/@mcp/") != std::string::npos; });
  std::vector<supervisor::Ending> endings = supervisor::list_endings(registry);
  list_drafts();

  Strings projects;
  for (const auto& run : records) projects.push_back(run.project);
  for (const auto& run : endings) projects.push_back(run.project);
  for (const auto& draft : drafts_.rows) projects.push_back(draft.project);
  const StatusScope scope(caller, projects);
  const auto is_elsewhere = [&](const auto& one) { return !scope.has(one.project); };
  const size_t live_elsewhere = std::erase_if(records, is_elsewhere);
  std::erase_if(endings, is_elsewhere);

  latest = {.project = scope.top,
            .endings = std::move(endings),
            .live_elsewhere = live_elsewhere,
            .problems = drafts_.problems};
  for (const auto& draft : drafts_.rows) {
    if (!is_elsewhere(draft) && !is_live_draft(draft, records)) latest.drafts.push_back({draft});
  }
  for (auto& live : states_.survey(registry, std::move(records))) latest.sandboxes.push_back({std::move(live)});
  collect_counts();
}

// A count reads the whole project, and stores what is new. So it is repeated at each turn and change of state, and
// otherwise only now and then.
void Overviewer::collect_counts() {
  for (auto& [live, changes] : latest.sandboxes) {
    const supervisor::Record& run = live.record;
    if (run.history == supervisor::Record::History::none) continue;
    const std::chrono::seconds interval(live.state == LiveState::State::working ? 20 : 120);
    changes = counter.count({run.name, run.project},
                            sys::format("{} {} {} {} {}", run.pid, live.state_name(), live.turn_marks,
                                        draft_version(run.name), (Clock::now() - began_) / interval));
  }
  for (auto& [row, changes] : latest.drafts)
    changes = counter.count({row.name, row.project, row.is_held}, draft_version(row.name));
}

std::string mention_waiting_work(const config::Caller& caller, const plan::Plan& plan) try {
  const supervisor::Registry registry(caller.runtime_directory, false);
  const auto is_elsewhere = [&](const auto& one) {
    return one.name == plan.name || recorded_form(one.project) != recorded_form(plan.project);
  };
  std::vector<supervisor::Record> records = registry.live();
  std::erase_if(records, is_elsewhere);
  auto drafts = may_have_drafts(plan) ? ipc::Engine().ask<ipc::DraftList>(ipc::ListDrafts{}) : ipc::DraftList{};
  std::erase_if(drafts.rows,
                [&](const auto& one) { return one.is_applied || is_elsewhere(one) || is_live_draft(one, records); });
  const auto held = static_cast<size_t>(std::ranges::count(drafts.rows, true, &ipc::DraftList::Row::is_held));
  const auto waiting = std::ranges::count(StateSurvey(Milliseconds(100)).ask(registry, std::move(records)),
                                          LiveState::State::waiting, &LiveState::state);
  const auto ended = std::ranges::count_if(supervisor::list_endings(registry), std::not_fn(is_elsewhere));

  Strings parts;
  if (waiting > 0) parts.push_back(sys::counted(waiting, "sandbox that needs you", "sandboxes that need you"));
  if (drafts.rows.size() > held) parts.push_back(sys::counted(drafts.rows.size() - held, "draft") + " to review");
  if (held > 0) parts.push_back("held changes of " + sys::counted(held, "run"));
  if (ended > 0) parts.push_back(sys::counted(ended, "run") + " that ended while detached");
  return parts.empty() ? "" : sys::format("this project has {}; see: hutch status", sys::listed(parts));
} catch (const sys::Error&) {
  return "";  // It is no reason not to launch, and `hutch status` names the fault.
}

}  // namespace hutch::cli
