#include "runner/fleet/job_queue.h"

#include "runner/background.h"
#include "runner/fleet/forwarder.h"
#include "runner/fleet/job.h"

namespace hutch::runner {
namespace {

class QueueWorker {
 public:
  QueueWorker(Service& service, Agents& agents) : service_(service), agents_(agents) {}

  void work(Broker& broker, const std::stop_token& stop) {
    const Milliseconds heartbeat = broker.join_queue(service_.options.job_lease) / 4;
    for (Clock::time_point renewed; !stop.stop_requested();) {
      settle(broker);
      if (Clock::now() - renewed > heartbeat) {
        for (const auto& [seq, job] : held_) broker.answer(job.receipt, "+WPI");
        renewed = Clock::now();
      }
      if (held_.size() >= service_.options.capacity || service_.store.is_failing()) {
        rest(stop, Milliseconds(10));
      } else if (const auto delivery = broker.take_job(Milliseconds(200))) {
        begin(*delivery);
      }
    }
    for (auto& [seq, job] : held_) job.thread.request_stop();
    for (auto& [seq, job] : held_) job.thread = {};
    await_forwarding(service_);
    settle(broker);
  }

 private:
  static constexpr int64_t unfinished = -1;

  struct Held {
    std::string receipt;
    std::atomic<int64_t> result = unfinished;  // What run_job returned.
    std::jthread thread;
  };

  void begin(const Delivery& delivery) {
    const auto [entry, is_new] = held_.try_emplace(delivery.stream_seq);
    Held& job = entry->second;
    job.receipt = delivery.receipt;
    service_.running_jobs = held_.size();
    if (!is_new) return;  // Our own job again, after an outage that outlasted its lease.
    job.thread = std::jthread([this, &job, delivery](const std::stop_token& stop) {
      int64_t result = 0;
      log_failure_of([&] { result = run_job(service_, agents_, delivery, stop); });
      job.result = result;
    });
  }

  // A job leaves the queue only once the broker has its result.
  void settle(const Broker& broker) {
    std::erase_if(held_, [&](const auto& entry) {
      const int64_t result = entry.second.result;
      if (result == unfinished || result > service_.forwarded_seq) return false;
      broker.answer(entry.second.receipt, result == 0 ? "-NAK" : "+ACK");
      return true;
    });
    service_.running_jobs = held_.size();
  }

  Service& service_;
  Agents& agents_;
  std::map<uint64_t, Held> held_;  // By place in the queue.
};

}  // namespace

void work_on_queue(Service& service, Agents& agents, const std::stop_token& stop) {
  QueueWorker worker(service, agents);
  stay_connected(
      service.options.broker, stop, [&](Broker& broker) { worker.work(broker, stop); },
      [](const std::string& why) { sys::tell(why + "; no job is taken until it is back"); });
}

}  // namespace hutch::runner
