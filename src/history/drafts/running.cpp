#include "history/drafts/running.h"

#include <sys/resource.h>

#include <algorithm>
#include <thread>

#include "history/drafts/bases.h"
#include "history/drafts/layers.h"
#include "history/retention.h"
#include "plan/json.h"
#include "plan/state_paths.h"

namespace hutch::history {
namespace {

constexpr int64_t spare_bytes_of_a_draft = int64_t{256} << 10;

// The run waits for a small project's, and goes ahead of a larger one's.
Strings snapshot_start(const Draft& draft, const ipc::Channel& supervisor) {
  constexpr uint64_t cost_to_wait_for = 5000;
  Store store(draft.state_directory, draft.project);
  store.note_draft(draft.name);
  Scope scope{.kind = Scope::Kind::base,
              .roots = Scope::roots_of(draft.project, draft.git_directory),
              .cache = store.cached(Store::Cache::base),
              .began = draft.began,
              .limit = draft.bounds.size,
              .room = draft.bounds.size - std::min(draft.bounds.size, store.usage()),
              .may_leave_gaps = true};
  if (scope.cache.tree.empty()) scope.cache = store.cached(Store::Cache::checkpoint);
  uint64_t spent = 0;
  bool is_awaited = true;
  scope.on_work = [&](uint64_t cost) {
    spent += cost;
    if (spent < cost_to_wait_for) return;
    spent = 0;
    const bool was_awaited = std::exchange(is_awaited, false);
    if (was_awaited) supervisor.send(ipc::Changed{});
    if (was_awaited) ::setpriority(PRIO_PROCESS, 0, 19);
    // A short run is over before it would gain anything.
    if (sys::wait_readable(supervisor.fd(), Milliseconds(was_awaited ? 100 : 0))) throw sys::Error("the run has ended");
  };
  const ObjectId tree = take_snapshot(store, scope).tree;
  write_start(draft.directory, {draft.began, tree});
  store.set_cached(Store::Cache::base, tree);
  if (is_awaited) supervisor.send(ipc::Changed{});
  if (store.usage() > draft.bounds.size / 5 * 4) collect(store, UINT64_MAX);
  return {};
}

// A lock file that came and went, as with `git status`, leaves copies of its folders and no change.
bool has_only_copied_folders(const std::string& layer, const std::string& host, int levels = 8) {
  const sys::Fd folder = sys::try_open(AT_FDCWD, layer, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
  if (!folder || levels == 0 || is_opaque(folder.get())) return false;
  return std::ranges::all_of(sys::list_directory(".", folder.get()), [&](const auto& entry) {
    const auto ours = sys::try_lstat(entry.name, folder.get());
    const auto theirs = sys::try_lstat(host + "/" + entry.name);
    return ours && theirs && ours->st_mode == theirs->st_mode &&
           has_only_copied_folders(layer + "/" + entry.name, host + "/" + entry.name, levels - 1);
  });
}

}  // namespace

RunningDraft::RunningDraft(sys::EventLoop& loop, const plan::Plan& plan, Clock::time_point run_began)
    : plan_(plan),
      run_began_(sys::now_nanoseconds() - std::chrono::nanoseconds(Clock::now() - run_began).count()),
      draft_(plan.state_directory, plan.name, Draft::Access::create),
      worth_keeping_(draft_.has_record()),
      listing_(loop, plan.project, run_began_) {
  try {
    const sys::Fd lock = lock_records(draft_.directory);
    if (worth_keeping_) take_over();
    begin();
  } catch (const sys::Error&) {
    if (!worth_keeping_) draft_.discard();
    throw;
  }
  snapshot_.emplace(plan, [this](const ipc::Channel& supervisor) { return snapshot_start(draft_, supervisor); });
}

void RunningDraft::take_over() {
  draft_.load();
  if (draft_.holds()) {
    throw sys::Error(
        sys::format("the draft {} holds protected files for review; discard it, or choose another --name", plan_.name));
  }
  if (draft_.project != plan_.project.text()) {
    throw sys::Error(
        sys::format("the draft {} belongs to {}; run there, or choose another --name", plan_.name, draft_.project));
  }
  if (!draft_.applying.empty())
    throw sys::Error(sys::format("an apply of the draft {} was interrupted; run it again first", plan_.name));
  if (!draft_.git_directory.empty() && draft_.git_directory != plan_.outside_git_directory.text()) {
    throw sys::Error(sys::format("the draft {} has changes to {}, which this run lacks; choose another --name",
                                 plan_.name, draft_.git_directory));
  }
  if (draft_.has_containers && !plan_.engine)
    throw sys::Error(sys::format("the draft {} may have files of containers' users; add --containers", plan_.name));
  // The last run may have crashed, and from here on only what the host does next is a conflict.
  const Job catching_up(plan_, [this](const ipc::Channel&) {
    for (const char* work : {"/work", "/git-work"}) sys::remove_tree(draft_.directory + work);
    mark_fresh_removals(draft_);
    Bases(draft_).keep();
    draft_.save();
    return Strings{};
  });
  static_cast<void>(catching_up.answer());
  draft_.load();
}

void RunningDraft::begin() {
  if (!worth_keeping_) {
    for (const auto& entry : sys::list_directory(draft_.directory)) {
      if (entry.name != "lock") sys::remove_tree(sys::format("{}/{}", draft_.directory, entry.name));
    }
    draft_.created = plan::timestamp();
  }
  draft_.began = run_began_;
  draft_.follow(plan_);
  draft_.save(worth_keeping_);
  for (const auto& step : plan_.view.steps) {
    if (step.kind != plan::MountStep::Kind::overlay) continue;
    with_spare_room(draft_.directory, [&] {
      sys::make_directories(step.work);
      sys::make_directories(step.source);
    });
    sys::must("prepare the draft", ::chmod, step.source.c_str(),
              sys::try_lstat(step.target).value_or(sys::Stat{}).st_mode | S_IRWXU);
  }
  keep_spare_room(draft_.directory, spare_bytes_of_a_draft);
}

bool RunningDraft::is_empty() {
  for (const auto& step : plan_.view.steps) {
    if (step.kind == plan::MountStep::Kind::overlay && !has_only_copied_folders(step.source, step.target)) return false;
  }
  draft_.load();  // What an apply landed meanwhile may have been removed since, without a trace.
  return std::ranges::none_of(draft_.identities, [](const auto& one) { return one.second.is_fresh; });
}

RunningDraft::~RunningDraft() {
  snapshot_.reset();
  try {
    if (!worth_keeping_ && is_empty() && !Timeline(draft_.directory).exists() &&
        !sys::try_lstat(draft_.directory + "/replaced"))
      draft_.discard();
  } catch (const sys::Error& error) {
    sys::tell(error.what());
  }
}

void RunningDraft::await_start() const {
  // If it fails, a merge that would have needed it says so.
  if (snapshot_) sys::wait_readable(snapshot_->fd(), Milliseconds(1000));
  for (int tries = 0; tries < 200 && sys::now_nanoseconds(CLOCK_REALTIME_COARSE) <= run_began_; ++tries)
    std::this_thread::sleep_for(std::chrono::microseconds(100));
}

Strings RunningDraft::record_changes() {
  const sys::Fd lock = lock_records(draft_.directory);
  draft_.load();  // An apply may have changed it.
  with_spare_room(draft_.directory, [this] { mark_fresh_removals(draft_); });
  Bases bases(draft_, [this](const std::string& path) { return listing_.existed(path); });
  const Changes changes = bases.keep_and_list_pending();
  draft_.save();
  const auto is_git = [](const Change& change) { return is_git_data(change.path); };
  const auto files =
      std::ranges::count_if(changes, [&](const Change& change) { return change.involves_a_file() && !is_git(change); });
  return {sys::format("{} changed{}", sys::counted(files, "file"),
                      std::ranges::any_of(changes, is_git) ? ", and git's data" : "")};
}

Strings RunningDraft::finish() {
  snapshot_.reset();
  std::string summary;
  try {
    if (is_empty()) return {};
    summary = Job(plan_, [this](const ipc::Channel&) { return record_changes(); }).answer().at(0);
  } catch (const sys::Error& error) {
    summary = sys::format("its changes could not be counted: {}", error.what());
  }
  const std::string name = sys::shell_word(draft_.name);
  return {sys::format("draft {}: {}", draft_.name, summary),
          sys::format("next: hutch diff {}, then hutch apply {} or hutch discard {}", name, name, name)};
}

void check_no_draft_named(const plan::Plan& plan) {
  if (plan.name.empty() || !sys::try_lstat(plan::drafts_directory(plan.state_directory) / plan.name / "draft.json"))
    return;
  Draft draft(plan.state_directory, plan.name, Draft::Access::read);
  draft.load();
  if (!draft.holds()) {
    throw sys::Error(
        sys::format("a draft is named {}; continue it with --draft, discard it, or choose another --name", plan.name));
  }
}

}  // namespace hutch::history
