#include "cli/status_changes.h"

#include <algorithm>

#include "sys/files.h"

namespace hutch::cli {

std::optional<Changes> ChangeCounter::count(const Subject& subject, const std::string& version) {
  Count& known = counts_[subject];
  if (known.version != version && std::ranges::count(jobs_, subject, &Job::subject) == 0) {
    known.version = version;
    jobs_.push_back({.subject = subject});
    start_jobs();
  }
  return known.changes;
}

void ChangeCounter::start_jobs() {
  constexpr size_t most_at_once = 4;
  auto job = jobs_.begin();
  for (size_t i = 0; i < most_at_once && job != jobs_.end(); ++i, ++job) {
    if (job->engine) continue;
    const Subject& subject = job->subject;
    // Held changes have no checkpoints, so the labels empty only their run's part.
    const std::string label = subject.is_held ? "start" : "";
    // Runs of other projects may have the same name.
    job->engine.emplace(sys::Path(sys::own_executable()), sys::try_lstat(subject.project) ? subject.project : "/")
        .send(ipc::ShowDiff{.name = subject.name, .from = label, .to = label, .form = ipc::ShowDiff::Form::summary});
    job->watch = loop_.on(job->engine->fd(), [this, job] { hear(job); });
  }
}

void ChangeCounter::hear(Handle job) {
  Changes& changes = job->changes;
  try {
    const ipc::EngineMessage news = job->engine->receive();
    if (const auto* file = std::get_if<ipc::FileSummary>(&news)) {
      if (++changes.files <= Changes::most_paths) changes.paths.push_back(file->path);
      changes.insertions += file->added;
      changes.deletions += file->removed;
    }
    const auto* outcome = std::get_if<ipc::Outcome>(&news);
    if (outcome == nullptr) return;
    changes.has_notes = !outcome->notes.empty();
  } catch (const sys::Error& error) {
    changes = {.problem = error.what()};
  }
  finish(job);
}

void ChangeCounter::finish(Handle job) {
  counts_[job->subject].changes = std::move(job->changes);
  jobs_.erase(job);
  start_jobs();
  if (on_counted) on_counted();
}

}  // namespace hutch::cli
