#include "runner/fleet/job_queue.h"

#include "runner/background.h"
#include "runner/fleet/forwarder.h"

namespace hutch::runner {
namespace {

using JobOutcome = Job::Outcome;

std::string after_delay(Milliseconds delay) {
  return delay.count() == 0 ? "-NAK" : sys::format(R"(-NAK {{"delay": {}}})", std::chrono::nanoseconds(delay).count());
}

std::string verdict_on_untaken(const boost::json::object& record, bool is_free_for_others) {
  return is_over(record) ? "+ACK" : after_delay(Milliseconds(is_free_for_others ? 0 : 500));
}

ipc::Labels needs_in(const boost::json::object& job) try {
  return Fields(job).pairs("needs");
} catch (const ApiError&) {
  return {};
}

boost::json::object failure(const std::string& why) {
  return exit_json({.code = plan::status_refused, .start_error = why});
}

}  // namespace

QueueWorker::QueueWorker(Service& service, Agents& agents, Roster& roster)
    : service_(service), agents_(agents), roster_(roster), lease_(service.options.job_lease) {
  for (auto& job : Job::recover(service, agents)) held_[job->id] = std::move(job);
  service_.running_jobs = held_.size();
  // Before it says that it serves: from then on no other runner may take itself for the last that could run a job.
  try {
    Broker broker(service.options.broker);
    announce(broker);
    lease_ = ensure_queue(broker, queue_for({}), lease_);
  } catch (const std::exception& error) {
    sys::tell(sys::format("{}; this runner joins the fleet as soon as it can", error.what()));
  }
}

void QueueWorker::work(const std::stop_token& stop) {
  const auto serving = [&](Broker& broker) {
    try {
      serve(broker, stop);
    } catch (const ApiError& error) {
      throw sys::Error(error.what());  // The store has failed, or an entry at the broker is not hutch's.
    }
  };
  stay_connected(service_.options.broker, stop, serving,
                 [](const std::string& why) { sys::tell(why + "; no job is taken until it is back"); });
  if (service_.options.keep_agents.count() == 0) held_.clear();
}

void QueueWorker::serve(Broker& broker, const std::stop_token& stop) {
  broker.ensure_streams();
  lease_ = ensure_queue(broker, queue_for({}), service_.options.job_lease);
  queues_[""] = queue_for({});
  for (Clock::time_point renewed; !stop.stop_requested();) {
    if (Clock::now() - renewed > std::min<Milliseconds>(lease_ / 4, std::chrono::seconds(1))) {
      renewed = Clock::now();
      renew(broker);
      announce(broker);
      find_queues(broker);
      fitness_.review(Bucket(broker, job_bucket));
    }
    settle_all(broker);
    has_room() ? take(broker) : rest(stop, Milliseconds(10));
  }
  if (service_.options.keep_agents.count() == 0) {
    for (const auto& [id, job] : held_) job->interrupt();
    while (std::ranges::any_of(held_, [](const auto& entry) { return entry.second->outcome == JobOutcome::none; }))
      rest({}, Milliseconds(10));
  }
  await_forwarding(service_);
  settle_all(broker);
  announce(broker);
}

void QueueWorker::announce(Broker& broker) {
  const ipc::ListenOptions& listen = service_.options.listen;
  Member self{.name = service_.name, .labels = service_.options.labels, .can_sandbox = fitness_.can_sandbox()};
  self.room = agents_.room();
  for (const auto& [id, job] : held_) self.jobs.push_back(id);
  if (listen.speaks_e2b)
    self.address = listen.advertised.empty() ? rules::host_port_text(listen.address, listen.port) : listen.advertised;
  if (service_.identity) self.fingerprint = service_.identity->fingerprint();
  roster_.refresh(broker, self);
}

void QueueWorker::find_queues(Broker& broker) {
  if (service_.options.labels.empty()) return;
  const auto listed = broker.call(std::string("CONSUMER.NAMES.") + labelled_job_stream);
  const Strings names = Fields(listed.value_or(boost::json::object())).texts("consumers");
  std::erase_if(queues_, [&](const auto& entry) { return !entry.first.empty() && !sys::contains(names, entry.first); });
  for (const auto& name : names) {
    const auto info = queues_.contains(name)
                          ? std::nullopt
                          : broker.call(sys::format("CONSUMER.INFO.{}.{}", labelled_job_stream, name));
    if (!info) continue;
    const boost::json::object described = stored_object(Fields(*info).part("config").text("description"));
    const Queue queue = queue_for(needs_in({{"needs", described}}));
    queues_[name] = queue.consumer.name == name && has_all(service_.options.labels, queue.needs) ? std::optional(queue)
                                                                                                 : std::nullopt;
  }
}

// Keeps the leases, and hears of what others have decided.
void QueueWorker::renew(Broker& broker) {
  for (const auto& [id, job] : held_) {
    broker.answer(job->delivery.receipt, "+WPI");
    if (job->outcome != JobOutcome::none) continue;
    const boost::json::object record =
        Bucket(broker, job_bucket).update(id, [&, &job = job](boost::json::object& entry) {
          if (job->has_started && Fields(entry).text("runner") == service_.name) entry["has_started"] = true;
        });
    if (Fields(record).flag("is_cancelled")) job->cancel();
    // Its lease ran out, and it runs elsewhere now.
    if (is_over(record) ||
        (job_state_of(record) == JobState::running && Fields(record).text("runner") != service_.name))
      job->interrupt();
  }
}

bool QueueWorker::has_room() const {
  const auto starting = std::ranges::count_if(held_, [](const auto& entry) { return !entry.second->has_started; });
  return held_.size() < service_.options.capacity && !service_.store.is_failing() && fitness_.is_ready() &&
         agents_.room() > static_cast<size_t>(starting);
}

// It looks into each queue in turn, and waits at the last.
void QueueWorker::take(Broker& broker) {
  std::vector<Consumer> consumers;
  for (const auto& [name, queue] : queues_) {
    if (queue) consumers.push_back(queue->consumer);
  }
  std::ranges::rotate(consumers, consumers.begin() + static_cast<long>(++turn_ % consumers.size()));
  for (const auto& consumer : consumers) {
    const Milliseconds wait(&consumer != &consumers.back() ? 0 : held_.empty() ? 200 : 30);
    std::optional<Delivery> taken;
    broker.pull(consumer, 1, wait, [&](const Delivery& delivery) { taken = delivery; });
    if (!taken) continue;
    begin(broker, *taken);
    return;
  }
}

// A broker that has lost its leader may hand out a job whose runner is well.
bool QueueWorker::is_anothers(const std::string& id, const boost::json::object& record) const {
  return job_state_of(record) == JobState::running &&
         std::ranges::any_of(roster_.heard_within(lease_ * 3 / 4), [&](const Member& member) {
           return member.name == Fields(record).text("runner") && sys::contains(member.jobs, id);
         });
}

bool QueueWorker::have_all_refused(const boost::json::object& record) const {
  const Strings refusers = Fields(record).texts("refused_by");
  const ipc::Labels needs = needs_in(record);
  // Long enough for one that is being restarted.
  const Milliseconds absence = std::clamp<Milliseconds>(2 * lease_, std::chrono::seconds(20), std::chrono::minutes(1));
  return std::ranges::all_of(roster_.last_known(absence), [&](const Member& member) {
    return sys::contains(refusers, member.name) || !member.can_sandbox || !has_all(member.labels, needs);
  });
}

void QueueWorker::begin(Broker& broker, const Delivery& delivery) {
  const boost::json::object job = stored_object(delivery.data);
  const auto* named = job.if_contains("id");
  const std::string id(named != nullptr && named->is_string() ? named->get_string() : "");
  if (!is_job_id(id)) {
    const auto result =
        failure("a job must be a JSON object with an \"id\" of up to 32 lower-case letters, digits and dashes");
    service_.store.append_eventually({.type = "hutch.job_finished", .data = boost::json::serialize(result)});
    broker.answer(delivery.receipt, "+ACK");
    return;
  }
  if (held_.contains(id)) {
    held_.at(id)->delivery.receipt = delivery.receipt;  // Our own job again, after an outage that outlasted its lease.
    return;
  }
  std::optional<boost::json::object> ending;
  bool is_ours = false;
  std::optional<bool> will_try;
  const boost::json::object record = Bucket(broker, job_bucket).update(id, [&](boost::json::object& entry) {
    // An id may be used again, for a new message.
    if (entry.empty() ||
        (is_over(entry) && entry.contains("queue_seq") && entry.at("queue_seq") != delivery.stream_seq))
      entry = new_job_record(id, job);
    const Fields known(entry);
    const Strings refusers = known.texts("refused_by");
    const int64_t attempts = known.number("attempts", 0);
    ending.reset();
    is_ours = !is_over(entry) && !is_anothers(id, entry) && has_all(service_.options.labels, needs_in(job));
    if (!is_ours) return;
    if (known.flag("is_cancelled")) {
      ending = cancelled_result();
    } else if (static_cast<uint64_t>(attempts) >= service_.options.job_attempts) {
      ending = failure(
          sys::format("the job was handed out {}, and each time its runner died", sys::counted(attempts, "time")));
    } else if (sys::contains(refusers, service_.name)) {
      is_ours = have_all_refused(entry);
      ending = failure(known.text("refusal"));
    } else {
      will_try = is_ours = will_try ? *will_try : fitness_.will_try(!refusers.empty());
    }
    if (!is_ours) return;
    set_state(entry, JobState::running);
    entry["runner"] = service_.name;
    entry["queue_seq"] = delivery.stream_seq;
    entry["attempts"] = attempts + (ending ? 0 : 1);
  });
  if (!is_ours) {
    broker.answer(delivery.receipt, verdict_on_untaken(record, will_try.has_value()));
    return;
  }
  auto taken = std::make_unique<Job>(service_, agents_, id, delivery, Fields(record).number("attempts", 1));
  taken->is_cancelled = Fields(record).flag("is_cancelled");
  if (ending) taken->finish_with(*ending);
  held_[id] = std::move(taken);
  service_.running_jobs = held_.size();  // Before it starts, so that a drain waits for it.
  if (!ending) held_.at(id)->start();
}

void QueueWorker::hand_back(Broker& broker, const Job& job, Milliseconds delay) const {
  const boost::json::object record = Bucket(broker, job_bucket).update(job.id, [&](boost::json::object& entry) {
    if (job_state_of(entry) != JobState::running || Fields(entry).text("runner") != service_.name) return;
    set_state(entry, JobState::queued);
    entry["runner"] = nullptr;
    // Nobody can tell that a job didn't kill its runner, so that uses an attempt.
    if (job.outcome != JobOutcome::died) entry["attempts"] = job.attempt - 1;
  });
  if (job_state_of(record) == JobState::queued) broker.answer(job.delivery.receipt, after_delay(delay));
}

bool QueueWorker::settle_refused(Broker& broker, Job& job) {
  const std::string why = Fields(job.result).text("error");
  if (fitness_.note_refusal(job.id, why)) {
    const boost::json::object record = Bucket(broker, job_bucket).update(job.id, [&](boost::json::object& entry) {
      Strings refusers = Fields(entry).texts("refused_by");
      if (!sys::contains(refusers, service_.name)) refusers.push_back(service_.name);
      entry["refused_by"] = json_of(refusers);
      entry["refusal"] = why;
    });
    announce(broker);
    if (have_all_refused(record)) {
      job.finish_with(job.result);
      return false;
    }
  }
  hand_back(broker, job, Milliseconds(0));
  return true;
}

bool QueueWorker::settle(Broker& broker, Job& job) {
  if (job.has_started && known_started_.insert(job.id).second) fitness_.note_start();
  const JobOutcome outcome = job.outcome;
  if (outcome == JobOutcome::none) return false;
  if (outcome == JobOutcome::refused) return settle_refused(broker, job);
  if (outcome != JobOutcome::finished) {
    hand_back(broker, job, Milliseconds(job.has_started || outcome == JobOutcome::died ? 0 : 250));
    return true;
  }
  // A job leaves the queue only once the broker has its events.
  if (job.seq > service_.forwarded_seq) return false;
  Bucket(broker, job_bucket).update(job.id, [&](boost::json::object& entry) {
    if (is_over(entry)) return;
    if (entry.empty()) entry = new_job_record(job.id, stored_object(job.delivery.data));
    set_state(entry, job.is_cancelled ? JobState::cancelled : JobState::finished);
    entry["runner"] = service_.name;
    if (job.has_started) entry["has_started"] = true;
    for (const char* key : {"exit_code", "error", "timed_out", "has_patch", "patch_notes"}) {
      if (job.result.contains(key)) entry[key] = job.result.at(key);
    }
  });
  broker.answer(job.delivery.receipt, "+ACK");
  return true;
}

void QueueWorker::settle_all(Broker& broker) {
  for (auto at = held_.begin(); at != held_.end();) {
    if (!settle(broker, *at->second)) {
      ++at;
      continue;
    }
    at->second->forget();
    known_started_.erase(at->first);
    at = held_.erase(at);
    service_.running_jobs = held_.size();
  }
}

}  // namespace hutch::runner
