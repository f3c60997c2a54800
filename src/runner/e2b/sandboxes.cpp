#include "runner/e2b/sandboxes.h"

#include "plan/names.h"
#include "runner/background.h"
#include "runner/e2b/egress.h"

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

Sandboxes::Sandboxes(Service& runner, Agents& all) : service(runner), agents(all) {
  for (const auto& record : agents.records()) note_deadline(record.spec);
  for (const auto& agent : agents.live()) {
    for (auto& [key, kept] : service.keeper.take(agent->key_of("process/"))) {
      activity_of(*agent)
          ->processes.emplace_back(std::make_shared<RunningProcess>(service.keeper, key, std::move(kept)))
          ->follow();
    }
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
    throw ApiError(502, "agent_paused", "the sandbox is paused, or has ended; connect to it first");
  return {agent, activity_of(*agent), record.spec};
}

void Sandboxes::note_deadline(const AgentSpec& spec) {
  const Fields settings(spec.e2b);
  const std::scoped_lock lock(mutex_);
  deadlines_.erase(spec.id);
  if (settings.has("end_ms") && !settings.flag("is_put_aside"))
    deadlines_[spec.id] = settings.number("end_ms", 0, INT64_MAX);
}

AgentSpec Sandboxes::create(AgentSpec spec, std::chrono::seconds timeout,
                            const std::function<void(const AgentSpec&)>& seed) {
  spec.is_guest = true;
  spec.created = 0;
  limit_time(spec, timeout);
  spec = agents.provision(std::move(spec), seed)->record().spec;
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
    agents.provision(record.spec);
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
        entry.second->processes.remove_if([](const auto& process) { return process->is_done(); });
      } else if (const std::scoped_lock again(mutex_); activities_.contains(id) && activities_.at(id) == entry) {
        activities_.erase(id);
      }
    }
  }
}

}  // namespace hutch::runner::e2b
