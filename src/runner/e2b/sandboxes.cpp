#include "runner/e2b/sandboxes.h"

#include "plan/names.h"
#include "runner/background.h"
#include "runner/e2b/egress.h"
#include "runner/e2b/inner_port.h"

namespace hutch::runner::e2b {
namespace {

constexpr size_t id_length = 24;

// A guest that is resumed from its files has the same name, and other processes.
std::string incarnation_of(const Agent& agent) { return sys::format("{} {}", agent.facts().name, agent.facts().init); }

bool is_there(const AgentRecord& record) {
  return state_of(record.status) != AgentState::ended && state_of(record.status) != AgentState::lost;
}

void limit_time(AgentSpec& spec, std::chrono::seconds timeout) {
  spec.e2b["end_ms"] = unix_milliseconds() + Milliseconds(timeout).count();
  spec.e2b["timeout"] = timeout.count();
  spec.e2b.erase("is_put_aside");
}

}  // namespace

std::string new_id() {
  std::string id;
  while (id.size() < id_length) id += plan::generate_name("x").substr(2);
  return id;
}

bool is_own_id(std::string_view text) {
  return text.size() == id_length &&
         text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789") == std::string_view::npos;
}

void Activity::tidy() {
  constexpr size_t most_endings = 256;
  constexpr std::chrono::minutes kept_time(10);
  const auto now = Clock::now();
  processes.remove_if([&](const auto& process) {
    if (!process->is_done()) return false;
    boost::json::object details{{"pid", process->pid()}};
    if (const auto* tag = process->details().if_contains("tag")) details["tag"] = *tag;
    endings.push_back({std::move(details), process->output(), now});
    return true;
  });
  while (!endings.empty() && (endings.size() > most_endings || now - endings.front().time > kept_time))
    endings.pop_front();
}

Sandboxes::Sandboxes(Service& runner, Agents& all) : service(runner), agents(all) {
  for (const auto& record : agents.records()) note_deadline(record.spec);
  for (const auto& agent : agents.live()) {
    const Inside sandbox{agent, activity_of(*agent), agent->record().spec};
    for (auto& [key, kept] : service.keeper.take(agent->key_of("process/"))) {
      sandbox.activity->processes
          .emplace_back(
              std::make_shared<RunningProcess>(service.keeper, key, std::move(kept), sandbox.activity->kept_bytes))
          ->follow();
    }
    if (sandbox.spec.is_guest) log_failure_of([&] { serve_inner_port(service, sandbox); });
  }
  thread_ = start_thread([this](const std::stop_token& stop, int) { tend(stop); });
}

std::optional<AgentRecord> Sandboxes::try_find(const std::string& id) const {
  auto record = agents.try_record(id);
  return record && is_there(*record) ? record : std::nullopt;
}

AgentRecord Sandboxes::find(const std::string& id) const {
  if (auto record = try_find(id)) return std::move(*record);
  throw ApiError(
      404, "not_found",
      sys::format("the sandbox {} does not exist; it may have been killed, or have timed out", id.substr(0, 80)));
}

std::vector<AgentRecord> Sandboxes::all() const {
  auto records = agents.records();
  std::erase_if(records, std::not_fn(is_there));
  return records;
}

std::shared_ptr<Activity> Sandboxes::activity_of(const Agent& agent) {
  std::shared_ptr<Activity> outdated;  // Ending its threads takes a moment, so that is not done under the lock.
  const std::scoped_lock lock(mutex_);
  auto& [incarnation, activity] = activities_[agent.id];
  if (incarnation != incarnation_of(agent)) outdated = std::exchange(activity, std::make_shared<Activity>());
  incarnation = incarnation_of(agent);
  return activity;
}

Inside Sandboxes::enter(const AgentRecord& record) {
  const Fields settings(record.spec.e2b);
  if (is_paused(record) && settings.flag("auto_resume"))
    resume(record.spec.id, std::chrono::seconds(std::max<int64_t>(settings.number("timeout", 0), 300)), true);
  const auto agent = agents.try_find(record.spec.id);
  if (!agent || agent->facts().name != record.spec.sandbox || agent->state() == AgentState::paused)
    throw sandbox_is_paused();
  return {agent, activity_of(*agent), record.spec};
}

void Sandboxes::note_deadline(const AgentSpec& spec) {
  const Fields settings(spec.e2b);
  const std::scoped_lock lock(mutex_);
  deadlines_.erase(spec.id);
  if (settings.has("end_ms") && !settings.flag("is_put_aside"))
    deadlines_[spec.id] = settings.number("end_ms", 0, INT64_MAX);
}

AgentSpec Sandboxes::boot(AgentSpec spec, std::chrono::seconds timeout,
                          const std::function<void(const AgentSpec&)>& seed,
                          const std::function<void(const std::string& id)>& undo) {
  const auto agent = agents.provision(std::move(spec), seed);
  try {
    const Inside sandbox{agent, activity_of(*agent), agent->record().spec};
    // Its commands may have other ids than the runner. On the host, the socket's folder is private.
    sys::must("open the agent's socket", ::chmod,
              agent_socket_path(service.options.runtime_directory, sandbox.spec.sandbox).c_str(), 0666);
    serve_inner_port(service, sandbox);
    if (after_boot) after_boot(sandbox);
    // The time that a start command takes is not the client's.
    if (sandbox.spec.e2b.contains("start")) agent->amend([&](AgentSpec& stored) { limit_time(stored, timeout); });
  } catch (const std::exception&) {
    log_failure_of([&] { undo(agent->id); });
    throw;
  }
  return agent->record().spec;
}

AgentSpec Sandboxes::create(AgentSpec spec, std::chrono::seconds timeout,
                            const std::function<void(const AgentSpec&)>& seed) {
  spec.is_guest = true;
  spec.created = 0;
  // Any local user can read the name in /proc, and the id opens the sandbox's ports.
  spec.sandbox = ("guest-" + new_id()).substr(0, id_length);
  limit_time(spec, timeout);
  spec = boot(std::move(spec), timeout, seed, [this](const std::string& id) { agents.remove(id, Milliseconds(0)); });
  note_deadline(spec);
  return spec;
}

void Sandboxes::set_timeout(const std::string& id, std::chrono::seconds timeout, bool only_extends) {
  const KeyedLocks::Hold held(pausing_, id);
  // An agent that has no limit keeps having none.
  const int64_t end = Fields(find(id).spec.e2b).number("end_ms", INT64_MAX, INT64_MAX);
  if (only_extends && end >= unix_milliseconds() + Milliseconds(timeout).count()) return;
  agents.amend(id, [&](AgentSpec& spec) { limit_time(spec, timeout); });
  note_deadline(find(id).spec);
}

bool Sandboxes::pause(const std::string& id, bool keeps_memory) {
  const KeyedLocks::Hold held(pausing_, id);
  const AgentRecord record = find(id);
  if (!keeps_memory && !record.spec.is_guest)
    throw ApiError(400, "bad_request", "an agent with a project can be paused only with its memory");
  agents.amend(id, [](AgentSpec& spec) { spec.e2b["is_put_aside"] = true; });
  note_deadline(find(id).spec);
  if (is_paused(record)) return false;
  keeps_memory ? agents.find(id)->set_paused(true) : agents.suspend(id, Milliseconds(0));
  return true;
}

bool Sandboxes::resume(const std::string& id, std::chrono::seconds timeout, bool keeps_memory) {
  const KeyedLocks::Hold held(pausing_, id);
  AgentRecord record = find(id);
  if (!is_paused(record)) return false;
  if (record.spec.e2b.contains("end_ms")) limit_time(record.spec, timeout);
  if (!keeps_memory && record.spec.is_guest) agents.suspend(id, Milliseconds(0));
  if (const auto agent = agents.try_find(id)) {
    agent->amend([&](AgentSpec& spec) { spec.e2b = record.spec.e2b; });
    agent->set_paused(false);
  } else {
    // The ceiling may be another by now.
    record.spec.egress = egress_of(service, record.spec);
    record.spec = boot(record.spec, timeout, {}, [this](const std::string& failed) {
      agents.suspend(failed, Milliseconds(0));
      agents.amend(failed, [](AgentSpec& spec) { spec.e2b["is_put_aside"] = true; });
    });
  }
  note_deadline(record.spec);
  return true;
}

void Sandboxes::expire(const std::string& id) {
  const auto record = agents.try_record(id);
  const Fields settings(record ? record->spec.e2b : boost::json::object());
  if (!record || settings.flag("is_put_aside") || settings.number("end_ms", INT64_MAX, INT64_MAX) > unix_milliseconds())
    return;
  if (settings.flag("auto_pause") && is_there(*record)) {
    pause(id, settings.flag("auto_pause_memory", true));
    // No client has asked for this pause, so one that waits for a command would wait for ever.
    const KeyedLocks::Hold held(pausing_, id);  // A request may have woken it already.
    if (const auto agent = agents.try_find(id); agent && agent->state() == AgentState::paused) {
      const auto activity = activity_of(*agent);
      const std::scoped_lock lock(activity->mutex);
      for (const auto& process : activity->processes) process->output()->cut_off_readers();
    }
  } else {
    agents.remove(id, Milliseconds(0));
  }
}

void Sandboxes::tend(const std::stop_token& stop) {
  for (int round = 0; !stop.stop_requested() && !service.is_draining; ++round, rest(stop, Milliseconds(100))) {
    std::unique_lock lock(mutex_);
    Strings due;
    std::erase_if(deadlines_, [&, now = unix_milliseconds()](const auto& entry) {
      return entry.second <= now && !due.emplace_back(entry.first).empty();
    });
    const auto activities = round % 10 == 0 ? activities_ : decltype(activities_)();
    lock.unlock();
    for (const auto& id : due) log_failure_of([&] { expire(id); });
    for (const auto& [id, entry] : activities) {
      const auto agent = agents.try_find(id);
      if (agent && incarnation_of(*agent) == entry.first) {
        const std::scoped_lock tidying(entry.second->mutex);
        entry.second->tidy();
      } else if (const std::scoped_lock again(mutex_); activities_.contains(id) && activities_.at(id) == entry) {
        activities_.erase(id);
      }
    }
  }
}

}  // namespace hutch::runner::e2b
