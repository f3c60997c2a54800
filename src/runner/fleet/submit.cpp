#include "runner/fleet/submit.h"

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>

#include "plan/names.h"
#include "plan/report.h"
#include "runner/agents/output_text.h"
#include "runner/fleet/broker.h"
#include "sys/error.h"
#include "sys/files.h"

namespace hutch::runner {
namespace {

std::string job_message(const std::string& id, const ipc::SubmitOptions& options) {
  const auto list = [](const Strings& words) { return boost::json::array(words.begin(), words.end()); };
  std::string message = boost::json::serialize(boost::json::object{{"id", id},
                                                                   {"project", options.project},
                                                                   {"profiles", list(options.profiles)},
                                                                   {"command", list(options.command)}});
  if (sys::as_utf8(message) != message) throw sys::Error("a job's command, project and profiles must be valid UTF-8");
  return message;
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

// Returns the exit status once the job has ended.
std::optional<int> show_event(const std::string& line) {
  // The runner's events hold nothing deep, and an agent's own are at most as deep as a request may be.
  boost::system::error_code error;
  const boost::json::value event = boost::json::parse(line, error);
  if (error || !event.at("data").is_object()) return std::nullopt;
  const boost::json::value& type = event.at("type");
  const boost::json::object& data = event.at("data").get_object();
  const auto text = [](const boost::json::value& value) { return std::string(value.as_string()); };
  if (type == "hutch.output") print_output(data);
  if (type == "hutch.denied")
    sys::tell(sys::format("the job was denied {}: {}", text(data.at("host")), text(data.at("reason"))));
  if (type == "hutch.job_started" && data.at("attempt") != 1) {
    sys::tell(sys::format("the job's runner fell silent, so it starts again on {}; its output may repeat",
                          text(event.at("runner"))));
  }
  if (type != "hutch.job_finished") return std::nullopt;
  if (data.at("error").is_string()) sys::tell(text(data.at("error")));
  return data.at("exit_code").to_number<int>();
}

}  // namespace

int submit(const ipc::SubmitOptions& options) {
  const std::string id = plan::generate_name("job");
  const std::string message = job_message(id, options);
  Broker(options.broker).publish(job_subject, id, message);

  uint64_t cursor = 0;
  std::optional<int> status;
  const auto follow = [&](Broker& broker) {
    broker.follow_events(event_subject("*", id), cursor + 1);
    while (!status) {
      const auto event = broker.next_event(std::chrono::seconds(1));
      broker.check_connected();
      if (!event) continue;
      status = show_event(event->data);
      cursor = event->stream_seq;
    }
  };
  stay_connected(options.broker, {}, follow, [](const std::string& why) { sys::tell(why + "; waiting for it"); });
  return status.value_or(plan::status_refused);
}

}  // namespace hutch::runner
