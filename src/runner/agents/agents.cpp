#include "runner/agents/agents.h"

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>

#include "runner/background.h"
#include "sys/files.h"
#include "sys/path.h"

namespace hutch::runner {
namespace {

void forget_agent(Database& database, const std::string& id) {
  database.run("DELETE FROM agents WHERE id = ?", {id});
  database.run("DELETE FROM messages WHERE agent = ?", {id});
  database.run("DELETE FROM replies WHERE agent = ?", {id});
}

}  // namespace

Agents::Agents(Service& service) : service_(service) {
  for (const auto& entry : sys::list_directory(service.options.runtime_directory + "/agents")) {
    const std::string socket = agent_socket_path(service.options.runtime_directory, entry.name);
    log_failure_of([&] { remove_stale_socket(socket); });
    ::rmdir(sys::parent_path(socket).c_str());
  }
  recover();
}

void Agents::recover() {
  std::map<std::string, boost::json::object> known;
  service_.store.read([&](Database& database) {
    database.run("SELECT id, status FROM agents", {}, [&](Database::Row row) {
      return known.emplace(row.text(0), boost::json::parse(row.text(1)).as_object()).second;
    });
  });
  for (auto& entry : known) {
    const std::string& id = entry.first;
    boost::json::object& status = entry.second;
    const std::string job(status.contains("job") ? status.at("job").as_string() : "");
    if (state_of(status) != AgentState::lost) {
      status["state"] = name_of(AgentState::lost);
      const Event lost{.agent = id, .job = job, .type = "hutch.lost", .data = boost::json::serialize(status)};
      service_.store.append(lost, [&](Database& database, int64_t) {
        database.run("UPDATE agents SET status = ? WHERE id = ?", {lost.data, id});
        if (!job.empty()) forget_agent(database, id);  // The queue hands the job out again.
      });
      sys::tell(sys::format("the agent {} was lost when the last runner crashed", id));
    }
    if (job.empty()) lost_.emplace(id, std::move(status));
  }
}

std::shared_ptr<Agent> Agents::provision(const AgentSpec& spec) {
  const Policy policy = permitted_policy(service_.options, spec);
  const auto held = hold(spec.id);
  std::unique_lock lock(mutex_);
  if (closed_) throw ApiError(503, "shutting_down", "the runner is shutting down");
  if (!live_.emplace(spec.id, nullptr).second) {
    throw ApiError(409, "agent_exists",
                   sys::format("an agent has the id {}; remove it, or choose another id", spec.id));
  }
  lock.unlock();
  try {
    auto agent = std::make_shared<Agent>(service_, spec, policy);
    lock.lock();
    lost_.erase(spec.id);
    return live_[spec.id] = std::move(agent);
  } catch (const std::exception&) {
    if (!lock) lock.lock();
    live_.erase(spec.id);
    throw;
  }
}

std::shared_ptr<Agent> Agents::find(const std::string& id) const {
  const std::scoped_lock lock(mutex_);
  if (const auto found = live_.find(id); found != live_.end() && found->second) return found->second;
  if (lost_.contains(id)) {
    throw ApiError(409, "agent_lost",
                   sys::format("the sandbox of {} was lost when the runner crashed; provision it again", id));
  }
  throw ApiError(404, "not_found", sys::format("no agent has the id {}; GET /v1/agents lists them", id));
}

boost::json::object Agents::status(const std::string& id) const {
  {
    const std::scoped_lock lock(mutex_);
    if (const auto found = lost_.find(id); found != lost_.end()) return found->second;
  }
  return find(id)->status();
}

boost::json::array Agents::statuses() const {
  std::unique_lock lock(mutex_);
  const auto live = live_;
  auto all = lost_;
  lock.unlock();
  for (const auto& [id, agent] : live) {
    if (agent) all[id] = agent->status();
  }
  boost::json::array list;
  for (auto& [id, status] : all) list.emplace_back(std::move(status));
  return list;
}

boost::json::object Agents::remove(const std::string& id, Milliseconds grace) {
  const auto held = hold(id);
  std::unique_lock lock(mutex_);
  const std::shared_ptr<Agent> agent = live_.contains(id) ? live_.at(id) : nullptr;
  const bool known = agent || lost_.contains(id);
  lock.unlock();
  boost::json::object result{{"id", id}, {"removed", known}, {"report", nullptr}};
  if (!known) return result;
  if (const Report report = agent ? agent->close(grace) : Report{}; !report.json.empty())
    result["report"] = boost::json::parse(report.json);
  lock.lock();
  live_.erase(id);
  lost_.erase(id);
  lock.unlock();
  service_.store.append({.agent = id,
                         .job = agent ? agent->spec().job : "",
                         .type = "hutch.removed",
                         .data = boost::json::serialize(result)},
                        [&](Database& database, int64_t) { forget_agent(database, id); });
  return result;
}

void Agents::close(Milliseconds grace) {
  std::vector<std::jthread> removals;  // Side by side, so that all share one grace period.
  const std::scoped_lock lock(mutex_);
  closed_ = true;
  removals.reserve(live_.size());
  for (const auto& entry : live_)
    removals.emplace_back([this, id = entry.first, grace] { log_failure_of([&] { remove(id, grace); }); });
}

}  // namespace hutch::runner
