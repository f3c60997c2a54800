#include "runner/fleet/submit.h"

#include <unistd.h>

#include "plan/names.h"
#include "plan/report.h"
#include "runner/agents/output_text.h"
#include "runner/background.h"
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
  const std::string text = boost::json::serialize(job) + options.policy;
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

void print_output(const boost::json::object& data) {
  const int stream = data.at("stream") == "stderr" ? STDERR_FILENO : STDOUT_FILENO;
  const std::string bytes = get_bytes(data, "text");
  try {
    sys::write_all(stream, ::isatty(stream) != 0 ? sys::printable(bytes, "\n\t") : bytes);
  } catch (const sys::Error& error) {
    throw std::runtime_error(error.what());  // A new connection would not mend it.
  }
}

class JobFollower {
 public:
  explicit JobFollower(std::string id) : id_(std::move(id)) {}

  void follow(Broker& broker) {
    const Consumer events = broker.follow(event_stream, event_subject("*", id_),
                                          {{"deliver_policy", "by_start_sequence"}, {"opt_start_seq", cursor_ + 1}});
    const auto show_next = [&](const Delivery& event) {
      if (!status_) show(event.data);
      cursor_ = event.stream_seq;
    };
    for (bool was_over = false; !status_;) {
      if (broker.pull(events, 200, Milliseconds(0), show_next) + (status_ ? 1 : 0) > 0) continue;
      if (broker.pull(events, 1, Milliseconds(500), show_next) > 0) continue;
      // One that is cancelled in the queue has no event.
      const boost::json::object record = Bucket(broker, job_bucket).get(id_).value;
      if (std::exchange(was_over, is_over(record))) end_with(record);
    }
    // The record comes last, and then the patch is there.
    while (has_patch_ && !is_over(Bucket(broker, job_bucket).get(id_).value)) rest({}, Milliseconds(20));
    if (has_patch_) sys::tell("for its changes: hutch jobs diff " + id_);
  }

  [[nodiscard]] int status() const { return status_.value_or(plan::status_refused); }

 private:
  void show(const std::string& line) {
    // The runner's events hold nothing deep, and an agent's own are at most as deep as a request may be.
    boost::system::error_code error;
    const boost::json::value event = boost::json::parse(line, error);
    if (error || !event.at("data").is_object()) return;
    const boost::json::value& type = event.at("type");
    const boost::json::object& data = event.at("data").get_object();
    const auto text = [](const boost::json::value& value) { return std::string(value.as_string()); };
    if (type == "hutch.output") print_output(data);
    if (type == "hutch.gap") sys::tell("some of the job's output is missing here: its runner had no room for it");
    if (type == "hutch.over_quota") sys::tell("the job wrote more than its runner's --agent-disk, and was ended");
    if (type == "hutch.denied")
      sys::tell(sys::format("the job was denied {}: {}", text(data.at("host")), text(data.at("reason"))));
    if (type == "hutch.job_started" && std::exchange(has_started_, true)) {
      sys::tell(sys::format("the job's runner went away, so it starts again on {}; its output may repeat",
                            text(event.at("runner"))));
    }
    if (type == "hutch.job_finished") end_with(data);
  }

  void end_with(const boost::json::object& result) {
    const Fields fields(result);
    if (fields.has("error")) sys::tell(fields.text("error"));
    has_patch_ = fields.has("sandbox");
    status_ = static_cast<int>(fields.number("exit_code", plan::status_refused));
  }

  std::string id_;
  uint64_t cursor_ = 0;
  bool has_started_ = false;
  bool has_patch_ = false;
  std::optional<int> status_;
};

}  // namespace

int submit(const ipc::SubmitOptions& options) {
  const std::string id = plan::generate_name("job");
  const boost::json::object job = job_message(id, options);
  with_broker(options.broker, [&](Broker& broker) { enqueue(broker, id, job, options.needs); });
  if (options.detaches) {
    sys::write_all(STDOUT_FILENO, id + "\n");
    return 0;
  }
  JobFollower follower(id);
  stay_connected(
      options.broker, {}, [&](Broker& broker) { follower.follow(broker); },
      [](const std::string& why) { sys::tell(why + "; waiting for it"); });
  return follower.status();
}

}  // namespace hutch::runner
