#include "changes/service/keeping.h"

#include <malloc.h>

#include <thread>

#include "changes/review/diff.h"
#include "changes/sources/agent_settings.h"
#include "changes/sources/draft_history.h"
#include "changes/sources/layers.h"
#include "changes/sources/migration.h"
#include "changes/sources/overlay.h"
#include "changes/sources/retention.h"
#include "changes/sources/run.h"
#include "git/ignore.h"
#include "plan/json.h"
#include "plan/names.h"
#include "plan/report.h"
#include "plan/state_paths.h"
#include "settings/secret_files.h"
#include "sys/format.h"

namespace hutch::changes {
namespace {

constexpr int64_t spare_bytes_of_a_draft = int64_t{256} << 10;

enum class Ending : uint8_t { never_started, reviewed, crashed };

Ending await_end(const ipc::EngineChannel& supervisor, Strings notes) {
  const bool is_heard = supervisor.send(ipc::Outcome{.notes = std::move(notes)});
  ::malloc_trim(0);
  if (!is_heard || !supervisor.receive()) return Ending::never_started;
  if (supervisor.receive()) return Ending::reviewed;
  // The sandbox of a supervisor that was killed takes a moment to die.
  std::this_thread::sleep_for(Milliseconds(100));
  return Ending::crashed;
}

// It also ends the work, if the supervisor has gone.
OnProgress report_to(const ipc::EngineChannel& supervisor) {
  constexpr Milliseconds interval(200);
  return [&supervisor, interval, next = Clock::now() + interval](const Progress& progress) mutable {
    if (Clock::now() < next) return;
    next = Clock::now() + interval;
    if (supervisor.has_input()) throw sys::Error("the run was called off");
    const std::string files = progress.total == 0 ? sys::counted(progress.files, "file")
                                                  : sys::format("{} of {} files", progress.files, progress.total);
    const char* done = std::array{"found", "stored", "copied to the draft"}.at(static_cast<size_t>(progress.stage));
    supervisor.send(ipc::Remark{files + " " + done});
  };
}

ipc::Outcome keep_checkpoints(const ipc::EngineChannel& supervisor, const sys::Path& state_directory,
                              const ipc::KeepRun& request) {
  std::optional<ContentStore> store(std::in_place, state_directory, request.coverage.project);
  Timeline run(store->runs() + "/" + request.name);
  run.scope.follow(request.coverage);
  run.agent = request.agent;
  run.kept_state = request.kept_state;
  run.settings = request.settings;
  run.busy_settings = request.busy_settings;
  sys::Fd lock;
  Strings notes = begin_run(*store, run, lock, report_to(supervisor));
  store.reset();
  const Ending ending = await_end(supervisor, std::move(notes));
  if (ending == Ending::never_started) {
    forget_run(run.directory);
    return {};
  }
  end_run(store.emplace(state_directory, run.scope.project), run, ending == Ending::reviewed);
  const std::string summary = summarize_changes(
      *store, run.scope, store->trees.changes(run.at(Timeline::start).tree, run.at(Timeline::end).tree), false);
  if (summary.empty()) return {};
  return {.notes = {sys::format("{0}; to see how: hutch diff {1}; to go back: hutch undo {1}", summary,
                                sys::shell_word(run.name))}};
}

void check_can_continue(const Draft& draft, const ipc::Coverage& run) {
  if (draft.is_held) {
    throw sys::Error(
        sys::format("the draft {} holds protected files for review; discard it, or choose another --name", draft.name));
  }
  if (draft.project != run.project) {
    throw sys::Error(
        sys::format("the draft {} belongs to {}; run there, or choose another --name", draft.name, draft.project));
  }
  if (!draft.git_directory.empty() && draft.git_directory != run.git_directory) {
    throw sys::Error(sys::format("the draft {} has changes to {}, which this run lacks; choose another --name",
                                 draft.name, draft.git_directory));
  }
  draft.check_identity(draft.name);
  if (draft.has_containers && !run.has_containers)
    throw sys::Error(sys::format("the draft {} may have files of containers' users; add --containers", draft.name));
}

void make_own_layers(const Draft& draft) {
  for (const auto& root : draft.own_roots()) {
    const std::string work = draft.directory + (root.name == "." ? "/work" : "/git-work");
    sys::remove_tree(work);
    with_spare_room(draft.directory, [&] {
      sys::make_directories(work);
      sys::make_directories(root.location);
    });
    sys::must("prepare the draft", ::chmod, root.location.c_str(), Entry::at(draft.host_of(root.name)).mode | S_IRWXU);
  }
  keep_spare_room(draft.directory, spare_bytes_of_a_draft);
}

// The plan hides only what has secrets on the host now, so the draft must not show an older version of these.
Strings paths_that_may_hold_secrets(const ContentStore& store, const Draft& draft, Strings paths) {
  paths.insert(paths.end(), draft.hidden.begin(), draft.hidden.end());
  const sys::HostFiles files;
  git::Disposables repository(files, sys::Path(draft.project));
  store.trees.compare("", draft.tree, [&](const std::string& path, const Entry&, const Entry& entry) {
    if (entry.is_regular() && !draft.is_git_data(path) &&
        settings::secret_format_of(sys::base_name(sys::parent_path(path)), entry.name) &&
        !repository.has_tracked(sys::Path(draft.host_of(path))))
      paths.push_back(path);
  });
  std::erase_if(paths, [&](const std::string& path) { return sys::try_lstat(draft.upper_of(path)).has_value(); });
  return paths;
}

Strings begin_draft(Draft& draft, const ipc::KeepRun& request, const OnProgress& on_progress) {
  ContentStore store(draft.state_directory, request.coverage.project);
  const sys::Fd lock = lock_records(draft.directory);
  const bool is_continued = draft.has_record();
  if (is_continued) {
    draft.load();
    check_can_continue(draft, request.coverage);
    open_draft(store, draft, true);
  } else {
    for (const auto& entry : sys::list_directory(draft.directory)) {
      if (entry.name != "lock") sys::remove_tree(draft.directory + "/" + entry.name);
    }
    draft.created = plan::timestamp();
  }
  const bool has_start = !draft.tree.empty();
  const Strings secret = has_start ? paths_that_may_hold_secrets(store, draft, request.coverage.hidden) : Strings{};
  draft.follow(request.coverage);
  draft.began = sys::now_nanoseconds();
  draft.is_applied = false;
  Strings notes = has_start ? Strings{} : freeze_project(store, draft, on_progress);
  if (has_start) follow_host(store, draft, secret, request.mounted);
  provide_layers(store, draft, on_progress);
  make_own_layers(draft);
  const images::Stack stack = draft.stack();
  for (const auto& part : request.drafted_state) {
    if (stack.includes(part)) {
      std::ranges::move(stack.provide(part), std::back_inserter(notes));
    } else {
      provide_own_state(part);
    }
  }
  keep_spare_room(store.directory, spare_bytes_of_a_draft * 2);
  draft.agent = request.agent;
  draft.save(is_continued);
  std::ranges::move(make_room(store, draft.bounds.size), std::back_inserter(notes));
  return notes;
}

ipc::Outcome keep_draft(const ipc::EngineChannel& supervisor, const sys::Path& state_directory,
                        const ipc::KeepRun& request) {
  Draft draft(state_directory, request.name, Draft::Access::create);
  const bool is_new = !draft.has_record();
  try {
    await_end(supervisor, begin_draft(draft, request, report_to(supervisor)));
  } catch (const sys::Error&) {
    if (is_new) draft.discard();
    throw;
  }
  ContentStore store(state_directory, draft.project);
  const sys::Fd lock = lock_records(draft.directory);
  draft.load();  // An apply may have changed it.
  const ChangeSet changes = Overlay(store, draft).pending();
  const images::Stack stack = draft.stack();
  const std::string own_work = stack.own_work();
  if (changes.empty() && own_work.empty() && is_new && draft.bases.empty() &&
      !sys::try_lstat(draft.directory + "/left") && !sys::try_lstat(draft.directory + "/kept/conversation") &&
      !Timeline(draft.directory).exists()) {
    const bool has_stack = stack.exists();
    draft.discard();
    if (has_stack) stack.release();
  }
  if (changes.empty() && own_work.empty()) return {};
  if (changes.empty()) {
    return {.notes = {sys::format("draft {}: 0 files changed; it keeps its {} until: hutch discard {}", draft.name,
                                  own_work, sys::shell_word(draft.name))}};
  }
  const std::string summary = summarize_changes(store, draft, changes, false);
  return {.notes = {sys::format("draft {}: {}", draft.name, summary.empty() ? "0 files changed" : summary),
                    sys::format("next: hutch diff {0}, then hutch apply {0} or hutch discard {0}",
                                sys::shell_word(draft.name))}};
}

}  // namespace

ipc::Outcome keep_run(const ipc::EngineChannel& supervisor, const sys::Path& state_directory,
                      const ipc::KeepRun& request) {
  return (request.is_draft ? keep_draft : keep_checkpoints)(supervisor, state_directory, request);
}

}  // namespace hutch::changes
