#include "runner/fleet/job.h"

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>

#include "plan/json.h"
#include "runner/api/api.h"
#include "runner/api/fields.h"

namespace hutch::runner {
namespace {

// It becomes part of a subject and of an agent's id. Empty if the message has no usable one.
std::string job_id_of(const std::string& message) {
  constexpr size_t max_job_id_bytes = 32;
  boost::system::error_code error;
  const boost::json::value job = boost::json::parse(message, error);
  const auto* member = job.is_object() ? job.get_object().if_contains("id") : nullptr;
  const std::string id(member != nullptr && member->is_string() ? member->get_string() : "");
  return id.size() <= max_job_id_bytes &&
                 id.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") == std::string::npos
             ? id
             : "";
}

std::optional<Exit> attempt_job(Service& service, Agents& agents, const std::string& job, const Delivery& delivery,
                                const std::stop_token& stop) {
  if (job.empty()) {
    throw ApiError(400, "bad_request",
                   "a job must be a JSON object with an \"id\" of up to 32 lower-case letters, digits and dashes");
  }
  if (delivery.attempt > service.options.job_attempts) {
    throw ApiError(500, "gave_up",
                   sys::format("the job was handed out {}, and no runner finished it",
                               sys::counted(delivery.attempt - 1, "time")));
  }
  const Fields fields(delivery.data, {"id", "project", "profiles", "command", "env", "cwd"});
  const Command command = fields.command();
  const AgentSpec spec{.id = sys::format("{}.{}", job, delivery.attempt),
                       .project = fields.text("project"),
                       .profiles = fields.texts("profiles"),
                       .job = job};
  const auto agent = agents.provision(spec);
  std::optional<Exit> exit;
  try {
    service.store.append({.agent = spec.id,
                          .job = job,
                          .type = "hutch.job_started",
                          .data = boost::json::serialize(boost::json::object{{"attempt", delivery.attempt}})});
    agent->start(command);
    exit = agent->await_exit(stop);
  } catch (const std::exception&) {
    agents.remove(spec.id, Milliseconds(0));
    throw;
  }
  agents.remove(spec.id, default_grace);
  return exit;
}

}  // namespace

int64_t run_job(Service& service, Agents& agents, const Delivery& delivery, const std::stop_token& stop) {
  const std::string job = job_id_of(delivery.data);
  std::optional<Exit> exit;
  try {
    exit = attempt_job(service, agents, job, delivery, stop);
  } catch (const ApiError& error) {
    if (error.status == 503) throw;  // This runner's trouble, and not the job's.
    exit = Exit{.code = plan::status_refused, .start_error = error.what()};
  }
  if (!exit) return 0;
  boost::json::object result = exit_json(*exit);
  result["attempt"] = delivery.attempt;
  return service.store.append({.job = job, .type = "hutch.job_finished", .data = boost::json::serialize(result)});
}

}  // namespace hutch::runner
