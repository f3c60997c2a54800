#include "runner/agents/agents.h"

#include "runner/agents/own_files.h"
#include "runner/api/fields.h"
#include "runner/background.h"

namespace hutch::runner {
namespace {

void forget_agent(Database& database, const std::string& id, int64_t seq) {
  database.run("DELETE FROM agents WHERE id = ?", {id});
  database.run("DELETE FROM messages WHERE agent = ?", {id});
  database.run("DELETE FROM replies WHERE agent = ?", {id});
  database.run("UPDATE labels SET until = ? WHERE agent = ? AND until IS NULL", {seq, id});
}

std::vector<AgentRecord> stored_agents(Store& store) {
  std::vector<AgentRecord> known;
  store.read([&](Database& database) {
    database.run("SELECT id, status, spec, stdout, stderr FROM agents", {}, [&](Database::Row row) {
      AgentRecord& record = known.emplace_back(AgentSpec::parse(row.text(0), row.text(2)));
      record.status = boost::json::parse(row.text(1)).as_object();
      record.output = {row.number(3), row.number(4)};
      // The first schema had no spec.
      const Fields status(record.status);
      record.spec.job = status.text("job");
      record.spec.sandbox = status.text("sandbox");
      record.status.emplace("labels", boost::json::object());
      record.status.emplace("draft", false);
      return true;
    });
  });
  return known;
}

// Stores a new state for an agent that has no sandbox.
void store_state(Store& store, AgentRecord& record, AgentState state, const char* type,
                 const boost::json::value& data = {}) {
  record.status["state"] = name_of(state);
  const std::string status = boost::json::serialize(record.status);
  store.append_eventually(
      {record.spec.id, record.spec.job, type, data.is_null() ? status : boost::json::serialize(data)},
      [id = record.spec.id, status](Database& database, int64_t) {
        database.run("UPDATE agents SET status = ? WHERE id = ?", {status, id});
      });
}

}  // namespace

void discard_draft(const Service& service, const std::string& name) try {
  service.host.discard(name);
} catch (const Error& error) {
  if (error.code() != ErrorCode::not_found) throw;
}

Agents::Agents(Service& service) : layers(service), service_(service) {
  for (auto& record : stored_agents(service.store)) recover(std::move(record));
  sweep();
}

void Agents::recover(AgentRecord record) {
  const std::string id = record.spec.id;
  for (auto& [key, kept] : service_.keeper.take(record.spec.sandbox + "/sandbox"))
    live_[id] = std::make_shared<Agent>(service_, record, std::move(kept));
  if (live_.contains(id)) return;
  const AgentState state = state_of(record.status);
  const boost::json::value report = left_report(service_, record.spec.sandbox);
  if (record.spec.is_guest) {
    if (state != AgentState::paused) store_state(service_.store, record, AgentState::paused, "hutch.paused");
  } else if (report.is_object()) {
    if (state != AgentState::ended)
      store_state(service_.store, record, AgentState::ended, "hutch.ended", boost::json::object{{"report", report}});
  } else if (state != AgentState::lost) {
    store_state(service_.store, record, AgentState::lost, "hutch.lost");
    sys::tell(sys::format("the agent {} was lost when the last runner crashed", id));
  }
  if (record.spec.job.empty()) {
    dormant_.emplace(id, std::move(record));
    return;
  }
  // The queue hands the job out again.
  const Store::Change retiring = retire(record);
  service_.store.write([&](Database& database) {
    retiring(database, 0);
    forget_agent(database, id, service_.store.last_seq());
  });
}

// What a crash left of agents that the store doesn't know, or that have no sandbox.
void Agents::sweep() {
  const std::string& runtime = service_.options.runtime_directory;
  std::set<std::string> served;
  for (const auto& agent : live()) served.insert({agent->id, agent->facts().name});
  for (const auto& entry : sys::list_directory(runtime + "/agents")) {
    if (served.contains(entry.name)) continue;
    const std::string socket = agent_socket_path(runtime, entry.name);
    if (S_ISSOCK(sys::try_lstat(socket).value_or(sys::Stat{}).st_mode)) ::unlink(socket.c_str());
    ::rmdir(sys::parent_path(socket).c_str());
  }
  std::set<std::string> sandboxes;
  for (const auto& known : records()) sandboxes.insert(known.spec.sandbox);
  for (const auto& folder : {own_files_of(service_, "."), report_file_of(service_, ".")}) {
    sys::make_directories(folder);
    for (const auto& entry : sys::list_directory(folder)) {
      if (!sandboxes.contains(entry.name)) log_failure_of([&] { remove_files(service_, folder / entry.name); });
    }
  }
  layers.collect();
}

Store::Change Agents::retire(const AgentRecord& record) {
  const std::string name = record.spec.sandbox;
  log_failure_of([&] { layers.remove_state(name); });
  ::unlink(report_file_of(service_, name).c_str());
  return [name, is_draft = Fields(record.status).flag("draft")](Database& database, int64_t) {
    if (is_draft) database.run("REPLACE INTO drafts VALUES (?, ?)", {name, unix_milliseconds()});
  };
}

size_t Agents::room() const {
  const std::scoped_lock lock(mutex_);
  const uint64_t most = service_.options.max_agents;
  return service_.is_draining ? 0 : (most == 0 ? INT32_MAX : std::max(most, live_.size())) - live_.size();
}

std::shared_ptr<Agent> Agents::provision(AgentSpec spec, const std::function<void(const AgentSpec&)>& seed) {
  const Permitted permitted = permitted_sandbox(service_, spec);
  if (spec.created == 0) spec.created = unix_milliseconds();
  const auto held = hold(spec.id);
  std::unique_lock lock(mutex_);
  if (service_.is_draining) throw ApiError(503, "shutting_down", "the runner is shutting down");
  const auto before = dormant_.contains(spec.id) ? std::optional(dormant_.at(spec.id)) : std::nullopt;
  const bool resumes = before && before->spec.is_guest;
  if (live_.contains(spec.id) || (resumes && !spec.is_guest)) {
    throw ApiError(409, "agent_exists",
                   sys::format("an agent has the id {}; remove it, or choose another id", spec.id));
  }
  if (const uint64_t most = service_.options.max_agents; most != 0 && live_.size() >= most) {
    throw ApiError(
        429, "too_many_agents",
        sys::format("this runner has its {}; remove one, or raise --max-agents", sys::counted(most, "agent")));
  }
  live_.emplace(spec.id, nullptr);
  lock.unlock();
  try {
    if (seed) seed(spec);
    if (spec.project == own_files_of(service_, spec.sandbox).text()) sys::make_directories(spec.project);
    auto agent = std::make_shared<Agent>(service_, spec, permitted, resumes ? "hutch.resumed" : "hutch.provisioned");
    if (before && !resumes) {
      const Store::Change retiring = retire(*before);
      log_failure_of([&] { service_.store.write([&](Database& database) { retiring(database, 0); }); });
    }
    lock.lock();
    dormant_.erase(spec.id);
    return live_[spec.id] = std::move(agent);
  } catch (const std::exception&) {
    if (!resumes) log_failure_of([&] { layers.remove_state(spec.sandbox); });
    ::unlink(report_file_of(service_, spec.sandbox).c_str());
    if (seed && !spec.is_guest) log_failure_of([&] { discard_draft(service_, spec.sandbox); });
    if (!lock) lock.lock();
    live_.erase(spec.id);
    throw;
  }
}

std::shared_ptr<Agent> Agents::try_find(const std::string& id) const {
  const std::scoped_lock lock(mutex_);
  const auto found = live_.find(id);
  return found == live_.end() ? nullptr : found->second;
}

std::shared_ptr<Agent> Agents::find(const std::string& id) const {
  if (auto agent = try_find(id)) return agent;
  const AgentState state = state_of(record(id).status);
  if (state == AgentState::paused) throw ApiError(409, "agent_paused", id + " is paused; resume it first");
  if (state == AgentState::ended)
    throw ApiError(409, "sandbox_ended", sys::format("the sandbox of {} has ended; provision it again", id));
  throw ApiError(409, "agent_lost",
                 sys::format("the sandbox of {} was lost when the runner crashed; provision it again", id));
}

std::optional<AgentRecord> Agents::try_record(const std::string& id) const {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<Agent> agent = live_.contains(id) ? live_.at(id) : nullptr;
  if (!agent) return dormant_.contains(id) ? std::optional(dormant_.at(id)) : std::nullopt;
  lock.unlock();
  return agent->record();
}

AgentRecord Agents::record(const std::string& id) const {
  if (auto found = try_record(id)) return std::move(*found);
  throw ApiError(404, "not_found", sys::format("no agent has the id {}; GET /v1/agents lists them", id));
}

boost::json::object Agents::status(const std::string& id) const {
  const auto agent = try_find(id);
  return agent ? agent->status() : record(id).status;
}

std::vector<std::shared_ptr<Agent>> Agents::live() const {
  const std::scoped_lock lock(mutex_);
  std::vector<std::shared_ptr<Agent>> agents;
  for (const auto& [id, agent] : live_) {
    if (agent) agents.push_back(agent);
  }
  return agents;
}

std::vector<AgentRecord> Agents::records() const {
  std::unique_lock lock(mutex_);
  auto all = dormant_;
  lock.unlock();
  for (const auto& agent : live()) all[agent->id] = agent->record();
  std::vector<AgentRecord> sorted;
  sorted.reserve(all.size());
  for (auto& entry : all) sorted.push_back(std::move(entry.second));
  return sorted;
}

Layers::Held Agents::take_layer(const std::string& id) {
  const auto held = hold(id);
  const sys::Path state = own_files_of(service_, record(id).spec.sandbox);
  Layers::Held layer;
  const auto take = [&] { layer = layers.take(state); };
  const auto agent = try_find(id);
  agent && agent->state() != AgentState::ended ? agent->while_frozen(take) : take();
  return layer;
}

void Agents::suspend(const std::string& id, Milliseconds grace) {
  const auto held = hold(id);
  const auto agent = try_find(id);
  if (!agent) return;
  agent->close(grace);
  AgentRecord record = agent->record();
  store_state(service_.store, record, AgentState::paused, "hutch.paused");
  const std::scoped_lock lock(mutex_);
  dormant_[id] = std::move(record);
  live_.erase(id);
}

void Agents::amend(const std::string& id, const std::function<void(AgentSpec&)>& change) {
  const auto held = hold(id);
  if (const auto agent = try_find(id)) {
    agent->amend(change);
    return;
  }
  AgentSpec spec = record(id).spec;
  change(spec);
  service_.store.write(
      [&](Database& database) { database.run("UPDATE agents SET spec = ? WHERE id = ?", {spec.stored(), id}); });
  const std::scoped_lock lock(mutex_);
  dormant_.at(id).spec = std::move(spec);
}

boost::json::object Agents::remove(const std::string& id, Milliseconds grace, bool discards_draft) {
  const auto held = hold(id);
  auto known = try_record(id);
  boost::json::object result{{"id", id}, {"removed", known.has_value()}, {"report", nullptr}};
  if (!known) return result;
  const auto agent = try_find(id);
  result["report"] = agent ? agent->close(grace) : left_report(service_, known->spec.sandbox);
  if (discards_draft) {
    log_failure_of([&] {
      discard_draft(service_, known->spec.sandbox);
      known->status["draft"] = false;
    });
  }
  const Store::Change retiring = retire(*known);
  service_.store.append_eventually({id, known->spec.job, "hutch.removed", boost::json::serialize(result)},
                                   [id, retiring](Database& database, int64_t seq) {
                                     retiring(database, seq);
                                     forget_agent(database, id, seq);
                                   });
  const std::scoped_lock lock(mutex_);
  live_.erase(id);
  dormant_.erase(id);
  return result;
}

void Agents::close(Milliseconds grace) {
  std::vector<std::jthread> removals;  // Side by side, so that all share one grace period.
  const std::scoped_lock lock(mutex_);
  removals.reserve(live_.size());
  for (const auto& entry : live_) {
    removals.emplace_back([this, id = entry.first, grace] {
      log_failure_of([&] {
        hold(id).reset();  // One that is being provisioned is known after this.
        const auto known = try_record(id);
        known && known->spec.is_guest ? suspend(id, grace) : static_cast<void>(remove(id, grace));
      });
    });
  }
}

}  // namespace hutch::runner
