#pragma once

#include "runner/api/fields.h"
#include "runner/fleet/buckets.h"

// What the whole fleet knows of each job, and the queues that jobs wait in.
namespace hutch::runner {

enum class JobState : uint8_t { queued, running, finished, cancelled };
constexpr auto job_state_names = std::to_array<std::string_view>({"queued", "running", "finished", "cancelled"});

JobState job_state_of(const boost::json::object& record);
inline bool is_over(const boost::json::object& record) { return job_state_of(record) >= JobState::finished; }
inline void set_state(boost::json::object& record, JobState state) {
  record["state"] = job_state_names.at(static_cast<size_t>(state));
}

// It becomes part of a subject and of an agent's id.
bool is_job_id(std::string_view text);
// For a job that is queued. It has nothing of the job's environment or policy.
boost::json::object new_job_record(const std::string& id, const boost::json::object& job);
// The result of one that was cancelled before it ran.
boost::json::object cancelled_result();

struct Queue {
  Consumer consumer;
  std::string subject;
  ipc::Labels needs;
};
// Each set of labels that jobs ask for has its own.
Queue queue_for(const ipc::Labels& needs);
// Creates it if it is missing. Returns its lease, which whoever is first sets.
Milliseconds ensure_queue(Broker& broker, const Queue& queue, Milliseconds lease);

}  // namespace hutch::runner
