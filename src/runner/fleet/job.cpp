#include "runner/fleet/job.h"

#include "runner/agents/image_folder.h"
#include "runner/agents/own_files.h"
#include "runner/api/result_routes.h"
#include "runner/background.h"
#include "runner/fleet/job_files.h"
#include "runner/fleet/job_records.h"

namespace hutch::runner {

Job::Job(Service& service, Agents& agents, std::string job_id, Delivery delivered, int64_t attempt_number)
    : id(std::move(job_id)),
      delivery(std::move(delivered)),
      attempt(attempt_number),
      service_(service),
      agents_(agents),
      claim_(boost::json::serialize(boost::json::object{
          {"message", sys::as_utf8(delivery.data)}, {"receipt", delivery.receipt}, {"attempt", attempt}})) {}

std::vector<std::unique_ptr<Job>> Job::recover(Service& service, Agents& agents) {
  std::vector<std::unique_ptr<Job>> jobs;
  service.store.read([&](Database& database) {
    database.run("SELECT id, claim, finished, result FROM jobs", {}, [&](Database::Row row) {
      const Fields claim(row.text(1), {});
      Job& job = *jobs.emplace_back(std::make_unique<Job>(service, agents, row.text(0),
                                                          Delivery{claim.text("message"), claim.text("receipt")},
                                                          claim.number("attempt", 1)));
      job.seq = row.number(2);
      job.result = boost::json::parse(row.text(3)).as_object();
      return true;
    });
  });
  std::set<std::string> claimed;
  for (const auto& job : jobs) {
    claimed.insert(job->agent_id());
    if (job->seq != 0 || agents.try_find(job->agent_id())) {
      job->start();
    } else {
      job->outcome = Outcome::died;
    }
  }
  for (const auto& agent : agents.live()) {
    if (!agent->job.empty() && !claimed.contains(agent->id)) agents.remove(agent->id, Milliseconds(0));
  }
  return jobs;
}

void Job::start() {
  thread_ = std::jthread([this](const std::stop_token& stop) {
    Outcome ending = Outcome::handed_back;
    log_failure_of([&] { ending = run(stop); });
    outcome = ending;
  });
}

void Job::cancel() {
  is_cancelled = true;
  interrupt();
}

std::optional<Exit> Job::run_in_agent(const std::stop_token& stop) {
  const Fields fields(
      message_, {"id", "project", "profiles", "command", "env", "cwd", "policy", "labels", "needs", "files", "diff"});
  const Command command = fields.command();
  std::shared_ptr<Agent> agent = agents_.try_find(agent_id());
  std::optional<JobFiles> files;
  if (!agent || agent->state() == AgentState::idle) files.emplace(service_, id, fields);
  if (!agent) {
    AgentSpec spec{
        .id = agent_id(), .project = fields.text("project"), .profiles = fields.texts("profiles"), .job = id};
    spec.policy = fields.object("policy");
    spec.labels = fields.labels("labels");
    agent = agents_.provision(std::move(spec));
  }
  if (files) {
    if (fields.has("diff")) check_in_image(*agent, fields.text("diff"));
    files->put_into(*agent, stop);
    files.reset();
    const Event started{agent->id, id, "hutch.job_started",
                        boost::json::serialize(boost::json::object{{"attempt", attempt}})};
    service_.store.append(started, [&](Database& database, int64_t) {
      database.run("REPLACE INTO jobs VALUES (?, ?, 0, '{}')", {id, claim_});
    });
    agent->start(command);
  }
  has_started = true;
  if (agent->facts().is_draft || agent->facts().has_undo) result["sandbox"] = agent->facts().name;
  std::optional<Exit> exit = agent->await_exit(stop);
  if (!exit && !is_cancelled) return exit;
  agent->stop(default_grace);
  exit = agent->await_exit({});
  if (Fields(agent->record().status).flag("timed_out")) result["timed_out"] = true;
  // Before its end is stored: the root goes with the agent, so a runner that dies now must run it again.
  if (fields.has("diff")) store_folder_patch(*agent, fields.text("diff"), stop);
  return exit;
}

bool Job::find_result(const std::stop_token& stop) try {
  const std::optional<Exit> exit = run_in_agent(stop);
  if (!exit) return true;
  for (const auto& member : exit_json(*exit)) result[member.key()] = member.value();
  if (is_cancelled) result["error"] = cancelled_result().at("error");
  if (!exit->start_error.empty()) remove_unstarted();
  return true;
} catch (const std::exception&) {
  const ApiError error = current_error();
  if (remove_unstarted()) return true;
  if (error.status >= 500 || error.status == 429 || error.status == 409)
    throw;  // This runner's trouble, and not the job's.
  result = exit_json({.code = plan::status_refused, .start_error = sys::as_utf8(error.what())});
  if (error.status == 400) return true;
  // If this fails, a full disk is the likelier cause.
  service_.store.append({.job = id, .type = "hutch.job_refused", .data = boost::json::serialize(result)});
  return false;
}

bool Job::remove_unstarted() {
  if (!Fields(agents_.remove(agent_id(), Milliseconds(0))).part("report").flag("timed_out")) return false;
  result = exit_json({.code = plan::status_timed_out});
  result["timed_out"] = true;
  return true;
}

Job::Outcome Job::run(const std::stop_token& stop) {
  if (seq == 0) {
    if (!find_result(stop)) return Outcome::refused;
    // Its end is stored first: a runner that dies between the two then need not run it again.
    while (result.contains("exit_code") && seq == 0) {
      try {
        store_result();
      } catch (const ApiError&) {
        if (stop.stop_requested()) break;
        rest(stop, Milliseconds(250));
      }
    }
  }
  agents_.remove(agent_id(), default_grace);
  if (seq == 0) return Outcome::handed_back;
  if (result.contains("sandbox") && !result.contains("patch_notes")) store_draft_patch(stop);
  return Outcome::finished;
}

void Job::store_result() {
  result["attempt"] = attempt;
  const std::string text = boost::json::serialize(result);
  seq = service_.store.append({.job = id, .type = "hutch.job_finished", .data = text},
                              [&](Database& database, int64_t at) {
                                database.run("REPLACE INTO jobs VALUES (?, ?, ?, ?)", {id, claim_, at, text});
                              });
}

void Job::finish_with(boost::json::object ending) {
  result = std::move(ending);
  store_result();
  outcome = Outcome::finished;
}

void Job::store_folder_patch(Agent& agent, const std::string& folder, const std::stop_token& stop) {
  const auto write = [&](int file) {
    Strings notes;
    agent.while_frozen([&] { notes = write_folder_patch(service_, agent, folder, false, file); });
    return notes;
  };
  store_patch(write, "", stop);
}

void Job::store_draft_patch(const std::stop_token& stop) {
  const AgentRecord agent{.spec = {.sandbox = Fields(result).text("sandbox")}, .status = {{"draft", true}}};
  store_patch([&](int file) { return write_patch(service_, agent, {.output = file}); },
              "; on its runner, try: hutch diff " + agent.spec.sandbox, stop);
}

void Job::store_patch(const std::function<Strings(int file)>& write, const std::string& remedy,
                      const std::stop_token& stop) {
  constexpr int64_t max_patch_bytes = int64_t{256} << 20;
  // A full disk or an absent broker may pass.
  for (auto deadline = Clock::now() + std::chrono::minutes(2);; rest({}, Milliseconds(500))) {
    try {
      const sys::Fd file = open_scratch_file(service_);
      Strings notes = write(file.get());
      if (sys::stat_of(file.get()).st_size > max_patch_bytes) {
        deadline = {};
        throw sys::Error("it is over 256 MiB");
      }
      Broker broker(service_.options.broker);
      put_object(broker, patch_bucket, id, file.get());
      notes.resize(std::min<size_t>(notes.size(), 20));
      result["has_patch"] = true;
      result["patch_notes"] = json_of(notes);
      return;
    } catch (const std::exception& error) {
      const bool is_refusal = dynamic_cast<const ApiError*>(&error) != nullptr;
      if (!is_refusal && Clock::now() < deadline && (is_cancelled || !stop.stop_requested())) continue;
      result["patch_notes"] =
          json_of(Strings{sys::format("the patch was not stored ({}){}", sys::as_utf8(error.what()), remedy)});
      return;
    }
  }
}

void Job::forget() {
  thread_ = {};
  log_failure_of(
      [&] { service_.store.write([&](Database& database) { database.run("DELETE FROM jobs WHERE id = ?", {id}); }); });
}

}  // namespace hutch::runner
