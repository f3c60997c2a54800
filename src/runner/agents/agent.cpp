#include "runner/agents/agent.h"

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <csignal>

#include "plan/json.h"
#include "runner/background.h"
#include "sys/event_loop.h"

namespace hutch::runner {
namespace {

Sandbox create_sandbox(const ipc::ServeOptions& options, const Policy& policy) try {
  Sandbox sandbox = Host{.executable = options.executable}.create(policy);
  // Another agent may have swapped a directory for a link since the project was checked.
  if (sandbox.project() != policy.project)
    throw ApiError(403, "project_not_offered", "the project was replaced by a link meanwhile");
  return sandbox;
} catch (const Error& error) {
  throw ApiError(422, "sandbox_refused", error.what());
}

}  // namespace

boost::json::object exit_json(const Exit& exit) {
  return {{"exit_code", exit.code},
          {"signal", exit.signal ? boost::json::value(*exit.signal) : boost::json::value()},
          {"error", exit.start_error.empty() ? boost::json::value() : plan::json_text(exit.start_error)}};
}

Agent::Agent(Service& service, AgentSpec spec, const Policy& policy)
    : service_(service),
      spec_(std::move(spec)),
      socket_(std::in_place, policy.sockets.at(0).host_path, true),
      sandbox_(create_sandbox(service.options, policy)),
      denial_rate_(service.options.agent_rate) {
  spec_.profiles = policy.profiles;
  server_.emplace(service_.loop, std::move(socket_->listener), agent_api(service_, spec_));
  const std::scoped_lock lock(mutex_);
  record("hutch.provisioned", describe());
  watcher_ = start_thread([this](const std::stop_token& stop, int stop_fd) { watch_sandbox(stop, stop_fd); });
}

boost::json::object Agent::describe() const {
  boost::json::object status{
      {"id", spec_.id},
      {"state", name_of(AgentState::idle)},
      {"project", plan::json_text(sandbox_.project())},
      {"profiles", plan::json_texts(spec_.profiles)},
      {"sandbox", sandbox_.name()},
      {"socket", plan::json_text(agent_socket_path(service_.options.runtime_directory, spec_.id))},
      {"command", nullptr},
      {"exit_code", nullptr}};
  if (!command_.empty()) {
    status["state"] = name_of(exit_ ? AgentState::exited : AgentState::running);
    status["command"] = boost::json::array(command_.begin(), command_.end());
  }
  if (exit_) status["exit_code"] = exit_->code;
  if (ended_) status["state"] = name_of(AgentState::ended);
  if (!spec_.job.empty()) status["job"] = spec_.job;
  return status;
}

boost::json::object Agent::status() const {
  const std::scoped_lock lock(mutex_);
  return describe();
}

Event Agent::event(const char* type, const boost::json::value& data) const {
  return {.agent = spec_.id, .job = spec_.job, .type = type, .data = boost::json::serialize(data)};
}

void Agent::record(const char* type, const boost::json::value& data) {
  const std::string status = boost::json::serialize(describe());
  service_.store.append(event(type, data), [&](Database& database, int64_t) {
    database.run("REPLACE INTO agents VALUES (?, ?)", {spec_.id, status});
  });
}

void Agent::check_alive() const {
  if (ended_) {
    throw ApiError(409, "sandbox_ended",
                   sys::format("the sandbox of {} has ended; remove the agent, and provision it again", spec_.id));
  }
}

void Agent::start(const Command& command) {
  const std::scoped_lock lock(mutex_);
  check_alive();
  if (main_) {
    throw ApiError(409, "already_started",
                   spec_.id + " has had its main command; use exec, or provision another agent");
  }
  MainCommand& started = main_.emplace(sandbox_, command, service_.options.agent_rate);
  command_ = command.arguments;
  try {
    record("hutch.started", boost::json::object{{"command", describe().at("command")}});
    follower_ = std::jthread([this, &started] { follow_command(started); });
  } catch (const std::exception&) {
    main_.reset();
    command_.clear();
    throw;
  }
}

void Agent::follow_command(MainCommand& command) {
  Exit exit{.code = plan::status_refused, .start_error = "the runner lost track of the command"};
  log_failure_of([&] {
    // The store logs its own failure, once.
    exit = command.follow([this](const boost::json::object& data) {
      log_failure_of([&] { service_.store.append(event("hutch.output", data)); });
    });
  });
  const std::scoped_lock lock(mutex_);
  exit_ = exit;
  log_failure_of([&] { record("hutch.exited", exit_json(exit)); });
  exited_.notify_all();
}

Result Agent::exec(const Command& command, const RunOptions& options) const {
  std::unique_lock lock(mutex_);
  check_alive();
  lock.unlock();
  return sandbox_.run(command, options);
}

void Agent::stop(Milliseconds grace) {
  std::unique_lock lock(mutex_);
  if (!main_ || exit_) return;
  const MainCommand& command = *main_;
  command.signal(SIGTERM);
  if (exited_.wait_for(lock, grace, [this] { return exit_.has_value(); })) return;
  command.signal(SIGKILL);
  exited_.wait(lock, [this] { return exit_.has_value(); });
}

std::optional<Exit> Agent::await_exit(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  exited_.wait(lock, stop, [this] { return exit_.has_value(); });
  return exit_;
}

void Agent::pass_on_denials() {
  for (const auto& denial : sandbox_.take_denials()) {
    if (!denial_rate_.admit(0)) continue;  // The final report counts them all.
    const boost::json::object data{{"host", plan::json_text(denial.host)},
                                   {"port", denial.port == 0 ? boost::json::value() : denial.port},
                                   {"reason", plan::json_text(denial.reason)},
                                   {"fix", plan::json_text(denial.fix)}};
    log_failure_of([&] { service_.store.append(event("hutch.denied", data)); });
  }
}

void Agent::watch_sandbox(const std::stop_token& stop, int stop_fd) {
  sys::EventLoop loop;
  const sys::Watch news = loop.on(sandbox_.fd(), [] {});
  const sys::Watch stopped = loop.on(stop_fd, [] {});
  for (bool over = false; !over;) {
    loop.run_once();
    if (stop.stop_requested()) return;
    over = sandbox_.has_ended();
    pass_on_denials();
  }
  const Report report = sandbox_.stop();
  const std::scoped_lock lock(mutex_);
  ended_ = true;
  record("hutch.ended",
         boost::json::object{{"report", report.json.empty() ? boost::json::value() : boost::json::parse(report.json)}});
}

Report Agent::close(Milliseconds grace) {
  watcher_ = {};
  {
    const std::scoped_lock lock(mutex_);
    ended_ = true;
  }
  Report report = sandbox_.stop(grace);
  pass_on_denials();
  follower_ = {};
  server_.reset();
  socket_.reset();
  return report;
}

}  // namespace hutch::runner
