#include "runner/fleet/manage.h"

#include <unistd.h>

#include "plan/json.h"
#include "runner/background.h"
#include "runner/fleet/job_follower.h"
#include "runner/fleet/job_records.h"
#include "sys/error.h"
#include "sys/files.h"

namespace hutch::runner {
namespace {

std::string shown(const boost::json::object& record, const char* key) {
  const auto* value = record.if_contains(key);
  if (value == nullptr || value->is_null()) return "-";
  if (value->is_string()) return sys::printable(value->get_string());
  const bool is_words = value->is_array() && std::ranges::all_of(value->get_array(), &boost::json::value::is_string);
  return is_words ? sys::shell_words(plan::strings_of(*value)).substr(0, 120)
                  : sys::printable(boost::json::serialize(*value));
}

void list_jobs(Broker& broker, bool as_json) {
  std::map<std::pair<std::string, std::string>, boost::json::object> sorted;
  // One that changes meanwhile comes twice, and the later one counts.
  for (auto& record : Bucket(broker, job_bucket).values()) {
    boost::json::object& entry = sorted[{shown(record, "submitted"), shown(record, "id")}];
    for (const char* key : {"id", "state", "submitted", "project", "command", "labels", "needs", "runner", "attempts",
                            "exit_code", "error", "has_patch"})
      entry[key] = record[key];
    entry["timed_out"] = record["timed_out"] == true;
  }
  boost::json::array list;
  const auto row = [](const auto&... cells) { return sys::format("{:13} {:10} {:21} {:16} {:5} {}\n", cells...); };
  std::string table = row("ID", "STATE", "SUBMITTED", "RUNNER", "EXIT", "COMMAND");
  for (const auto& [order, job] : sorted) {
    list.push_back(job);
    table += row(shown(job, "id"), shown(job, "state"), shown(job, "submitted"), shown(job, "runner"),
                 shown(job, "exit_code"), shown(job, "command"));
  }
  sys::write_all(STDOUT_FILENO, as_json ? plan::json_line(list) : table);
}

boost::json::object known_job(Broker& broker, const std::string& id) {
  boost::json::object record = is_job_id(id) ? Bucket(broker, job_bucket).get(id).value : boost::json::object();
  if (record.empty())
    throw sys::Error(sys::format("no job has the id {}; `hutch jobs` lists those of the last 7 days", id));
  return record;
}

void cancel_job(Broker& broker, const std::string& id) {
  const Bucket records(broker, job_bucket);
  if (job_state_of(known_job(broker, id)) == JobState::finished) throw sys::Error(id + " has finished already");
  boost::json::object record = records.update(id, [](boost::json::object& entry) {
    if (is_over(entry)) return;
    entry["is_cancelled"] = true;
    if (job_state_of(entry) == JobState::running) return;
    set_state(entry, JobState::cancelled);
    for (const auto& member : cancelled_result()) entry[member.key()] = member.value();
  });
  for (const auto deadline = Clock::now() + std::chrono::seconds(15); !is_over(record);
       record = records.get(id).value) {
    if (Clock::now() > deadline)
      throw sys::Error(id + " is marked, but its runner has not ended it yet; `hutch jobs` shows when");
    rest({}, Milliseconds(50));
  }
  if (job_state_of(record) == JobState::finished) throw sys::Error(id + " finished before it could be cancelled");
}

void print_patch(Broker& broker, const std::string& id) {
  const boost::json::object record = known_job(broker, id);
  const Strings notes = Fields(record).texts("patch_notes");
  if (!is_over(record))
    throw sys::Error(sys::format("{} is {}; its patch comes when it has ended", id, shown(record, "state")));
  const sys::Fd patch = sys::memory_file();  // So that nothing is printed of a damaged one.
  if (!Fields(record).flag("has_patch") || !get_object(broker, patch_bucket, id, patch.get()))
    throw sys::Error(notes.empty() ? id + " has no patch; submit it with --draft, or --diff FOLDER" : notes[0]);
  const std::string text = sys::read_from_start(patch, SIZE_MAX);
  sys::write_all(STDOUT_FILENO, ::isatty(STDOUT_FILENO) != 0 ? sys::printable(text, "\n\t") : text);
  for (const auto& note : notes) sys::tell(note);
}

// Returns the first status that is not 0.
int await_jobs(const ipc::BrokerOptions& options, const Strings& ids) {
  int first_failure = 0;
  auto next = ids.begin();
  wait_out_outages(options, [&](Broker& broker) {
    while (next != ids.end()) {
      const boost::json::object record = Bucket(broker, job_bucket).get(*next).value;
      if (record.empty()) throw std::runtime_error(sys::format("the broker no longer knows the job {}", *next));
      if (!is_over(record)) {
        rest({}, Milliseconds(100));
        continue;
      }
      const int status = static_cast<int>(Fields(record).number("exit_code", plan::status_refused));
      if (first_failure == 0) first_failure = status;
      sys::write_all(STDOUT_FILENO, sys::format("{} {}\n", *next++, status));
    }
  });
  return first_failure;
}

}  // namespace

int manage_jobs(const ipc::JobsOptions& options) {
  using enum ipc::JobsOptions::Verb;
  with_broker(options.broker, [&](Broker& broker) {
    for (const auto& id : options.ids) known_job(broker, id);
    if (options.verb == list) list_jobs(broker, options.as_json);
    if (options.verb == cancel) cancel_job(broker, options.ids.at(0));
    if (options.verb == diff) print_patch(broker, options.ids.at(0));
  });
  if (options.verb == logs) follow_job(options.broker, options.ids.at(0));
  return options.verb == wait ? await_jobs(options.broker, options.ids) : 0;
}

}  // namespace hutch::runner
