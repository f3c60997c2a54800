#include "runner/fleet/job_follower.h"

#include <unistd.h>

#include "plan/report.h"
#include "runner/agents/output_text.h"
#include "runner/background.h"
#include "runner/fleet/job_records.h"
#include "sys/error.h"
#include "sys/files.h"

namespace hutch::runner {
namespace {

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
    if (type == "hutch.output" && !std::exchange(has_started_, true))
      sys::tell("the broker no longer has the start of the job's output");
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
    if (fields.flag("timed_out")) sys::tell("the job ran past its time limit, and was ended; --timeout sets it");
    if (fields.flag("has_started") && !has_started_) sys::tell("the broker no longer has the job's output");
    has_patch_ = fields.has("sandbox") || fields.flag("has_patch");
    // The reason why a folder's patch is missing.
    for (const auto& note : has_patch_ ? Strings{} : fields.texts("patch_notes")) sys::tell(note);
    status_ = static_cast<int>(fields.number("exit_code", plan::status_refused));
  }

  std::string id_;
  uint64_t cursor_ = 0;
  bool has_started_ = false;
  bool has_patch_ = false;
  std::optional<int> status_;
};

}  // namespace

int follow_job(const ipc::BrokerOptions& options, const std::string& id) {
  JobFollower follower(id);
  wait_out_outages(options, [&](Broker& broker) { follower.follow(broker); });
  return follower.status();
}

void wait_out_outages(const ipc::BrokerOptions& options, const std::function<void(Broker&)>& work) {
  stay_connected(options, {}, work, [](const std::string& why) { sys::tell(why + "; waiting for it"); });
}

}  // namespace hutch::runner
