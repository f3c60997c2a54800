#include "supervisor/run_history.h"

#include "plan/state_paths.h"
#include "supervisor/wait_line.h"
#include "sys/files.h"
#include "sys/format.h"

namespace hutch::supervisor {
namespace {

// The command gets one more checkpoint each interval, and can save up a few.
constexpr std::chrono::seconds checkpoint_interval{5};
constexpr int most_saved_up = 5;

// Names are shared between sandboxes and drafts, but a draft of held changes doesn't use up its run's name.
void check_no_draft_named(const plan::Plan& plan) {
  if (plan.name.empty() || !sys::try_lstat(plan::drafts_directory(plan.state_directory) / plan.name / "draft.json"))
    return;
  const auto rows = ipc::Engine().ask<ipc::DraftList>(ipc::ListDrafts{}).rows;
  if (const auto draft = std::ranges::find(rows, plan.name, &ipc::DraftList::Row::name);
      draft == rows.end() || !draft->is_held) {
    throw sys::Error(
        sys::format("a draft is named {}; continue it with --draft, discard it, or choose another --name", plan.name));
  }
}

// So that a bare `undo` knows if the latest run left no checkpoints. A project that has none needs no mark.
void mark_run(const plan::Plan& plan, const std::string& name) {
  if (plan.project_mode != plan::ProjectMode::rw && plan.project_mode != plan::ProjectMode::draft) return;
  const sys::Fd mark = sys::try_open(AT_FDCWD, plan::last_run_mark(plan.state_directory, plan.project),
                                     O_WRONLY | O_CREAT | O_TRUNC, 0, 0600);
  if (!mark) return;
  sys::attempt(::write, mark.get(), name.data(), name.size());
  timespec now{};
  ::clock_gettime(CLOCK_REALTIME, &now);
  ::futimens(mark.get(), std::array{now, now}.data());
}

// Nothing for an account with no home.
sys::Fd take_turn_at(const sys::Path& folder) try {
  sys::make_directories(folder);
  return sys::lock_directory(folder);
} catch (const sys::Error&) {
  return {};
}

void remember(const plan::Memo& memo) try {
  sys::replace_file(memo.file, memo.text, false);
} catch (const sys::Error&) {
  return;  // The next launch looks again.
}

}  // namespace

RunHistory::RunHistory(sys::EventLoop& loop, const plan::Plan& plan, plan::Report& report, const std::string& agent,
                       bool quiet)
    : loop_(loop), plan_(plan), name_(report.name), quiet_(quiet) {
  const bool is_draft = plan.project_mode == plan::ProjectMode::draft;
  if (!is_draft) check_no_draft_named(plan);
  mark_run(plan, name_);
  if (!plan.shared_files.folders.empty()) separate_links(report);
  try {
    if (is_draft || plan.undo.is_on) begin(agent);
  } catch (const sys::Error& error) {
    if (engine_) engine_->finish();
    engine_.reset();
    if (is_draft) throw;
    why_none_ = sys::format("cannot take a checkpoint: {}", error.what());
    if (plan.undo.is_required) throw sys::Error(why_none_ + "; --no-undo runs without one", error.code());
    report.warnings.push_back("this run can't be undone: " + why_none_);
    report.unenforced.push_back({"undo", why_none_, "--draft"});
  }
}

RunHistory::~RunHistory() {
  try {
    if (engine_) engine_->finish();
  } catch (const sys::Error& error) {
    sys::tell(error.what());
  }
}

// Before the first checkpoint, which makes links of its own.
void RunHistory::separate_links(plan::Report& report) try {
  const auto& [folders, memo] = plan_.shared_files;
  const sys::Fd turn = take_turn_at(memo.file.parent());
  const ipc::Engine engine(sys::Path(sys::own_executable()), "/");
  engine.send(ipc::SeparateLinks{plan_.project, Strings(folders.begin(), folders.end())});
  notices_ = WaitLine("copying files that have hard links outside the project", quiet_).await_outcome(engine).notes;
  remember(memo);
} catch (const sys::Error& error) {
  const std::string reason =
      sys::format("a write can change a file outside the project through a hard link: {}", error.what());
  report.warnings.push_back(reason + "; mend that, or use --draft");
  report.unenforced.push_back({"hard-links", reason, "--draft"});
}

void RunHistory::begin(const std::string& agent) {
  ipc::KeepRun request{name_, agent, ipc::Coverage::of(plan_), plan_.project_mode == plan::ProjectMode::draft};
  for (const auto& step : plan_.view.steps) {
    if (request.is_draft && step.target != plan_.project && step.target.is_within(plan_.project))
      request.mounted.push_back(sys::relative_path(step.target, plan_.project));
  }
  request.kept_state = plan_.kept_state;
  request.drafted_state = plan_.drafted_state;
  for (const auto& [inside, stored] : plan_.import_patterns) request.settings.push_back(stored);
  for (const auto& import : plan_.imports) {
    request.settings.push_back(import.store);
    if (import.is_busy) request.busy_settings.push_back(import.store);
  }
  engine_.emplace().send(request);
  WaitLine wait(request.is_draft ? "preparing the draft" : "taking a checkpoint", quiet_);
  std::ranges::move(wait.await_outcome(*engine_).notes, std::back_inserter(notices_));
}

Strings RunHistory::start() {
  if (engine_) engine_->send(ipc::RunStarts{});
  return std::move(notices_);
}

std::string RunHistory::take(const std::string& label) {
  if (!engine_) throw sys::Error(why_none_);
  return ipc::Engine().ask(ipc::SaveCheckpoint{name_, plan_.project, label}).text;
}

std::optional<std::string> RunHistory::judge(const ipc::Plea& plea, bool is_new) {
  if (!is_new) return checkpoint_ ? std::nullopt : std::optional(answer_);
  if (!plan_.undo.is_on) return "this sandbox has no --undo";
  if (!engine_) return why_none_;
  if (checkpoint_) return "another is being taken just now";
  // The one that ends a pause is never refused, or the agent's next turn would count as the person's work.
  if (!is_idle_ || plea.turn != ipc::Turn::begins) {
    const auto now = Clock::now();
    const auto spent = std::max(allowance_spent_, now - (most_saved_up * checkpoint_interval)) + checkpoint_interval;
    if (spent > now) {
      return sys::format("an agent can ask for one at most every {} seconds, after a first burst of five",
                         checkpoint_interval.count());
    }
    allowance_spent_ = spent;
  }
  if (plea.turn != ipc::Turn::unknown) is_idle_ = plea.turn == ipc::Turn::ends;
  checkpoint_.emplace().send(ipc::SaveCheckpoint{name_, plan_.project, plea.checkpoint.value_or(""),
                                                 ipc::Taker::command, plea.turn, plea.prompt});
  checkpoint_watch_ = loop_.on(checkpoint_->fd(), [this] { hear_checkpoint(); });
  return std::nullopt;
}

void RunHistory::hear_checkpoint() {
  try {
    answer_ = sys::format("{} {}", ipc::plea_granted, checkpoint_->await<ipc::Outcome>().text);
  } catch (const sys::Error& error) {
    // The reason may name the host's files.
    answer_ = error.code() == 0 || error.code() == EFBIG ? error.what() : sys::describe_errno(error.code());
    if (error.code() != 0) failure_ = error.what();
  }
  checkpoint_.reset();
  on_answer();
  checkpoint_watch_.reset();
}

sys::Path RunHistory::place_for_leftovers() const {
  if (!engine_) return {};
  const bool is_draft = plan_.project_mode == plan::ProjectMode::draft;
  return (is_draft ? plan::drafts_directory(plan_.state_directory)
                   : plan::checkpoints_directory(plan_.state_directory, plan_.project) / "runs") /
         name_ / "left";
}

Strings RunHistory::finish() {
  checkpoint_watch_.reset();
  checkpoint_.reset();
  Strings lines;
  try {
    if (engine_) {
      engine_->send(ipc::RunEnds{});
      lines = WaitLine("finding what has changed", quiet_).await_outcome(*engine_).notes;
    }
  } catch (const sys::Error& error) {
    lines.push_back(
        plan_.project_mode == plan::ProjectMode::draft
            ? sys::format("draft {}: its changes could not be counted: {}", name_, error.what())
            : sys::format("the run's last checkpoint failed ({}); to go back all the same: hutch undo --force {}",
                          error.what(), sys::shell_word(name_)));
  }
  if (!failure_.empty()) lines.push_back("a checkpoint that the command asked for failed: " + failure_);
  // A full-screen program has covered the warning at the start.
  if (plan_.undo.is_on && !engine_) lines.emplace_back("this run had no checkpoint, so it can't be undone");
  engine_.reset();
  return lines;
}

}  // namespace hutch::supervisor
