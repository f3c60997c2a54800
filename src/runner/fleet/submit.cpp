#include "runner/fleet/submit.h"

#include <unistd.h>

#include "plan/names.h"
#include "runner/fleet/job_files.h"
#include "runner/fleet/job_follower.h"
#include "runner/fleet/job_records.h"
#include "sys/error.h"
#include "sys/files.h"

namespace hutch::runner {
namespace {

boost::json::object job_message(const std::string& id, const ipc::SubmitOptions& options) {
  boost::json::object job{{"id", id},
                          {"project", options.project},
                          {"profiles", json_of(options.profiles)},
                          {"command", json_of(options.command)}};
  if (!options.diff_folder.empty()) job["diff"] = options.diff_folder;
  std::string text = boost::json::serialize(job) + options.policy;
  for (const auto& file : options.files) text += " " + file.first;
  if (sys::as_utf8(text) != text) throw sys::Error("a job's command, project and options must be valid UTF-8");
  if (!options.policy.empty()) job["policy"] = boost::json::parse(options.policy);
  job["labels"] = json_of(options.labels);
  job["needs"] = json_of(options.needs);
  return job;
}

void enqueue(Broker& broker, const std::string& id, const boost::json::object& job, const ipc::Labels& needs) {
  const Queue queue = queue_for(needs);
  if (!needs.empty()) {
    const auto plain = broker.call(sys::format("CONSUMER.INFO.{}.{}", job_stream, queue_for({}).consumer.name));
    const int64_t lease =
        Fields(plain.value_or(boost::json::object())).part("config").number("ack_wait", 30'000'000'000, INT64_MAX);
    ensure_queue(broker, queue, Milliseconds(lease / 1'000'000));
    const auto fits = [&](const boost::json::object& runner) { return has_all(Fields(runner).pairs("labels"), needs); };
    if (std::ranges::none_of(Bucket(broker, runner_bucket).values(), fits))
      sys::tell("no runner has these labels, so the job waits for one; `hutch serve --label` gives them");
  }
  broker.publish(queue.subject, boost::json::serialize(job), {{"Nats-Msg-Id", id}});
  // After the job, so that no record waits for ever. A runner may have been quicker.
  Bucket(broker, job_bucket).update(id, [&](boost::json::object& record) {
    if (record.empty()) record = new_job_record(id, job);
  });
}

}  // namespace

int submit(const ipc::SubmitOptions& options) {
  const std::string id = plan::generate_name("job");
  boost::json::object job = job_message(id, options);
  with_broker(options.broker, [&](Broker& broker) {
    if (!options.files.empty() && !job.contains("files")) {
      const boost::json::array files = upload_job_files(broker, id, options.files);
      job["files"] = files;
    }
    enqueue(broker, id, job, options.needs);
  });
  if (options.detaches) {
    sys::write_all(STDOUT_FILENO, id + "\n");
    return 0;
  }
  return follow_job(options.broker, id);
}

}  // namespace hutch::runner
