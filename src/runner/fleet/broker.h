#pragma once

#include <stop_token>

#include "runner/fleet/nats.h"

namespace hutch::runner {

constexpr const char* job_stream = "HUTCH_JOBS";
constexpr const char* job_subject = "hutch.jobs";
constexpr const char* labelled_job_stream = "HUTCH_LABELLED_JOBS";
constexpr const char* event_stream = "HUTCH_EVENTS";
constexpr const char* job_bucket = "hutch-jobs";
constexpr const char* runner_bucket = "hutch-runners";
constexpr const char* patch_bucket = "hutch-patches";
constexpr const char* snapshot_bucket = "hutch-snapshots";

// Either part may be `*`. An event of no job has `_` there.
inline std::string event_subject(const std::string& runner, const std::string& job) {
  return sys::format("hutch.events.{}.{}", runner, job.empty() ? "_" : job);
}

struct Delivery {
  std::string data;
  std::string receipt;  // The subject that takes acknowledgements, on any connection.
  uint64_t stream_seq = 0;
};

// A stream, and one of its consumers.
struct Consumer {
  std::string stream;
  std::string name;
};

// JetStream's calls. An error whose code is EAGAIN may pass, as when a cluster chooses a leader.
class Broker {
 public:
  explicit Broker(const ipc::BrokerOptions& options) : nats_(options), replicas_(options.replicas) {}

  // Creates those that are missing. One that exists is left as the operator configured it. Returns what to tell them.
  Strings ensure_streams();
  void check_connected() { nats_.check_connected(); }
  [[nodiscard]] size_t max_message_bytes() const;

  // One of the API's calls. Nothing if what it names does not exist.
  std::optional<boost::json::object> call(const std::string& name, const boost::json::value& request = {});
  // Returns once the broker has stored it. False if a header's expectation was not met.
  bool publish(const std::string& subject, std::string_view data, const Nats::Headers& headers = {});
  std::optional<Delivery> last_message(const std::string& stream, const std::string& subject);
  std::optional<Delivery> next_message(const std::string& stream, uint64_t after);

  // A consumer that lasts only while it is read. `config` says where it starts.
  Consumer follow(const std::string& stream, const std::string& subject, boost::json::object config);
  // Up to `most`, as they come. Returns how many there were.
  size_t pull(const Consumer& consumer, size_t most, Milliseconds wait,
              const std::function<void(const Delivery&)>& each);
  // "+ACK" is done, "+WPI" still working, and "-NAK" for another runner.
  void answer(const std::string& receipt, const std::string& verdict) { nats_.request(receipt, verdict); }

 private:
  // `share` is in 64ths of the account's storage, and counts only where the account wants a size for each stream.
  void create_stream(boost::json::object config, int64_t share, uint64_t replicas);

  Nats nats_;
  uint64_t replicas_;
};

// Calls `work` with a new connection after each failure, until it returns or `stop` is requested.
// `on_outage` gets the reason, once for each outage.
void stay_connected(const ipc::BrokerOptions& options, const std::stop_token& stop,
                    const std::function<void(Broker&)>& work,
                    const std::function<void(const std::string&)>& on_outage = {});
// For a person's command: it tries again for a while if the broker is there, but not ready. The streams exist by then.
void with_broker(const ipc::BrokerOptions& options, const std::function<void(Broker&)>& work);

}  // namespace hutch::runner
