#pragma once

#include <nats/nats.h>

#include <functional>
#include <memory>
#include <stop_token>

#include "ipc/runner_options.h"

namespace hutch::runner {

constexpr const char* job_stream = "HUTCH_JOBS";
constexpr const char* job_subject = "hutch.jobs";
constexpr const char* event_stream = "HUTCH_EVENTS";

// Either part may be `*`. An event of no job has `_` there.
inline std::string event_subject(const std::string& runner, const std::string& job) {
  return sys::format("hutch.events.{}.{}", runner, job.empty() ? "_" : job);
}

struct Delivery {
  std::string data;
  std::string receipt;  // The subject that takes acknowledgements, on any connection.
  uint64_t stream_seq = 0;
  uint64_t attempt = 0;
};

template <class T>
using NatsHandle = std::unique_ptr<T, void (*)(T*)>;

// One connection to NATS JetStream, with at most one subscription. It never reconnects by itself:
// after any error its user makes a new one, and so always knows what may have been lost.
class Broker {
 public:
  // Creates the two streams where they are missing.
  explicit Broker(const ipc::BrokerOptions& options);

  void check_connected() const;

  // Returns once the broker has stored it. The broker drops a repeat of a recent `id`.
  void publish(const std::string& subject, const std::string& id, std::string_view data) const;
  [[nodiscard]] std::optional<std::string> last_event(const std::string& subject) const;

  // Returns the queue's lease, which the first runner sets.
  Milliseconds join_queue(Milliseconds lease);
  [[nodiscard]] std::optional<Delivery> take_job(Milliseconds wait) const;
  // "+ACK" is done, "+WPI" still working, and "-NAK" for another runner.
  void answer(const std::string& receipt, const char* verdict) const;

  void follow_events(const std::string& subject, uint64_t first_stream_seq);
  [[nodiscard]] std::optional<Delivery> next_event(Milliseconds wait) const;

 private:
  void ensure_stream(jsStreamConfig& config) const;

  NatsHandle<natsConnection> connection_{nullptr, ::natsConnection_Destroy};
  NatsHandle<jsCtx> streams_{nullptr, ::jsCtx_Destroy};
  NatsHandle<natsSubscription> subscription_{nullptr, ::natsSubscription_Destroy};
};

// Calls `work` with a new connection after each failure, until it returns or `stop` is requested.
// `on_outage` gets the reason, once for each outage.
void stay_connected(const ipc::BrokerOptions& options, const std::stop_token& stop,
                    const std::function<void(Broker&)>& work,
                    const std::function<void(const std::string&)>& on_outage = {});

}  // namespace hutch::runner
