#include "runner/fleet/job_records.h"

#include "http/base64.h"
#include "plan/json.h"
#include "runner/api/token.h"

namespace hutch::runner {

JobState job_state_of(const boost::json::object& record) {
  const auto* state = record.if_contains("state");
  const auto* const found = std::ranges::find_if(job_state_names, [&](std::string_view name) {
    return state != nullptr && state->is_string() && state->get_string() == name;
  });
  return found == job_state_names.end() ? JobState::queued : static_cast<JobState>(found - job_state_names.begin());
}

bool is_job_id(std::string_view text) {
  return !text.empty() && text.size() <= 32 &&
         text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") == std::string_view::npos;
}

boost::json::object new_job_record(const std::string& id, const boost::json::object& job) {
  constexpr size_t max_copied_bytes = 20'000;
  boost::json::object record{{"id", id},          {"state", "queued"}, {"submitted", plan::timestamp()},
                             {"runner", nullptr}, {"attempts", 0},     {"exit_code", nullptr},
                             {"error", nullptr},  {"has_patch", false}};
  for (const char* key : {"project", "command", "labels", "needs"}) {
    const auto* value = job.if_contains(key);
    record[key] = value != nullptr && boost::json::serialize(*value).size() < max_copied_bytes ? *value : nullptr;
  }
  return record;
}

boost::json::object cancelled_result() {
  return {{"exit_code", plan::status_refused}, {"signal", nullptr}, {"error", "the job was cancelled"}};
}

Queue queue_for(const ipc::Labels& needs) {
  if (needs.empty()) return {{job_stream, "runners"}, job_subject};
  const std::string name = http::to_base64_url(sha256(boost::json::serialize(json_of(needs))).substr(0, 15));
  return {{labelled_job_stream, name}, sys::format("{}.{}", job_subject, name), needs};
}

Milliseconds ensure_queue(Broker& broker, const Queue& queue, Milliseconds lease) {
  const std::string name = sys::format("{}.{}", queue.consumer.stream, queue.consumer.name);
  auto known = broker.call("CONSUMER.INFO." + name);
  if (!known) {
    boost::json::object config{{"durable_name", queue.consumer.name},
                               {"ack_policy", "explicit"},
                               {"ack_wait", std::chrono::nanoseconds(lease).count()},
                               {"max_ack_pending", -1},
                               {"max_waiting", 10'000}};
    if (!queue.needs.empty()) {
      config["filter_subject"] = queue.subject;
      config["description"] = boost::json::serialize(json_of(queue.needs));
    }
    known =
        broker.call("CONSUMER.DURABLE.CREATE." + name, {{"stream_name", queue.consumer.stream}, {"config", config}});
  }
  if (!known) throw sys::Error(sys::format("the stream {} is missing", queue.consumer.stream), EAGAIN);
  return std::chrono::floor<Milliseconds>(
      std::chrono::nanoseconds(Fields(*known).part("config").number("ack_wait", 0, INT64_MAX)));
}

}  // namespace hutch::runner
