#include "runner/agents/agent.h"

#include <sys/eventfd.h>

#include <numeric>

#include "ipc/wire.h"
#include "plan/json.h"
#include "runner/agents/own_files.h"
#include "runner/api/agent_api.h"
#include "runner/api/fields.h"
#include "runner/background.h"
#include "sys/event_loop.h"

namespace hutch::runner {
namespace {

std::string encoded(const auto&... values) {
  ipc::WireWriter writer;
  writer(values...);
  return writer.take();
}

// A guest's id opens its ports, so it is in no path.
std::string socket_name_of(const AgentSpec& spec) { return spec.is_guest ? spec.sandbox : spec.id; }

std::unique_ptr<Sandbox::State> create_sandbox(const Service& service, const Permitted& permitted) try {
  auto link = client::launch(service.host, permitted.policy, sys::memory_file(encoded(permitted.embedding)).get());
  // Another agent may have swapped a directory for a link since the project was checked.
  if (link->facts.project != permitted.policy.project)
    throw ApiError(403, "project_not_offered", "the project was replaced by a link meanwhile");
  // All that it keeps is its own, from the first byte on.
  if (const sys::Path& own = permitted.embedding.own_state; !own.empty()) {
    std::erase_if(link->facts.shared_places, [&](const sys::Path& place) { return place.is_within(own); });
    link->facts.own_places.push_back(own);
  }
  return link;
} catch (const Error& error) {
  throw ApiError(422, "sandbox_refused", error.what());
}

}  // namespace

boost::json::object exit_json(const Exit& exit) {
  return {{"exit_code", exit.code},
          {"signal", exit.signal ? boost::json::value(*exit.signal) : boost::json::value()},
          {"error", exit.start_error.empty() ? boost::json::value() : plan::json_text(exit.start_error)}};
}

boost::json::value left_report(const Service& service, const std::string& sandbox) {
  boost::system::error_code error;
  return boost::json::parse(sys::try_read_file(report_file_of(service, sandbox), 64 * sys::mebibyte).value_or(""),
                            error);
}

Agent::Agent(Service& service, AgentSpec spec, const Permitted& permitted, const char* type)
    : id(spec.id),
      job(spec.job),
      service_(service),
      spec_(std::move(spec)),
      socket_(std::in_place, permitted.policy.sockets.at(0).host_path, true),
      denial_rate_(service.options.agent_rate) {
  auto link = create_sandbox(service, permitted);
  link_ = link.get();
  sandbox_.emplace(std::move(link));
  if (service.options.agent_disk != 0) {
    const auto sizes = measure_files(service, facts().shared_places);
    shared_bytes_at_start = std::accumulate(sizes.begin(), sizes.end(), uint64_t{0});
  }
  const std::scoped_lock lock(mutex_);
  serve();
  const boost::json::object status = describe();
  service_.store.append(event(type, status), [&](Database& database, int64_t seq) {
    database.run("REPLACE INTO agents VALUES (?, ?, ?, 0, 0)", {id, boost::json::serialize(status), spec_.stored()});
    database.run("UPDATE labels SET until = ? WHERE agent = ? AND until IS NULL", {seq - 1, id});
    for (const auto& pair : entries_of(spec_.labels))
      database.run("REPLACE INTO labels VALUES (?, ?, ?, NULL)", {id, pair, seq});
  });
  watcher_ = start_thread([this](const std::stop_token& stop, int stop_fd) { watch_sandbox(stop, stop_fd); });
}

Agent::Agent(Service& service, const AgentRecord& record, Keeper::Kept sandbox)
    : id(record.spec.id),
      job(record.spec.job),
      service_(service),
      spec_(record.spec),
      socket_(std::in_place, agent_socket_path(service.options.runtime_directory, socket_name_of(record.spec)),
              std::move(sandbox.descriptors.at(2))),
      denial_rate_(service.options.agent_rate),
      ended_(state_of(record.status) == AgentState::ended),
      paused_(state_of(record.status) == AgentState::paused),
      output_bytes_(record.output[0] + record.output[1]) {
  auto link = std::make_unique<Sandbox::State>();
  link->channel = ipc::ControlChannel(std::move(sandbox.descriptors.at(0)));
  link->spawner = ipc::SpawnChannel(std::move(sandbox.descriptors.at(1)));
  ipc::WireReader(sandbox.text)(link->facts, shared_bytes_at_start);
  link->resume();
  link->was_asked = Fields(spec_.policy).flag("ask");
  link_ = link.get();
  sandbox_.emplace(std::move(link));
  const std::scoped_lock lock(mutex_);
  serve();
  resume_command(record);
  if (ended_) return;
  // The last runner may have died in the middle of a snapshot, or of a pause.
  link_->spawner.try_send(ipc::Freeze{paused_}, {ipc::AnswerChannel::pair().first.fd()});
  watcher_ = start_thread([this](const std::stop_token& stop, int stop_fd) { watch_sandbox(stop, stop_fd); });
}

void Agent::serve() {
  link_->news_kept = sys::Fd(sys::must("watch a sandbox", ::eventfd, 0, EFD_CLOEXEC | EFD_NONBLOCK));
  const int listener = socket_.value().listener.get();
  server_.emplace(service_.loop, std::move(socket_.value().listener), agent_api(service_, id, job));
  receipt_.emplace(service_.keeper, key_of("sandbox"))
      .keep(encoded(facts(), shared_bytes_at_start), {link_->channel.fd(), link_->spawner.fd(), listener});
}

void Agent::resume_command(const AgentRecord& record) {
  const Fields status(record.status);
  command_ = status.texts("command");
  if (status.has("exit_code")) {
    exit_ = Exit{.code = static_cast<int>(status.number("exit_code", 0))};
    if (status.has("signal")) exit_->signal = status.number("signal", 0);
    timed_out_ = status.flag("timed_out");
    return;
  }
  for (auto& [key, kept] : service_.keeper.take(key_of("main"))) {
    MainCommand& resumed =
        main_.emplace(service_.keeper, key, std::move(kept), record.output, service_.options.agent_rate);
    if (std::exchange(command_, resumed.arguments).empty()) {
      service_.store.append_eventually(event("hutch.started", boost::json::object{{"command", json_of(command_)}}),
                                       saving_status());
    }
    follower_ = std::jthread([this, &resumed] { follow_command(resumed); });
  }
}

boost::json::object Agent::describe() const {
  AgentState state = command_.empty() ? AgentState::idle : exit_ ? AgentState::exited : AgentState::running;
  if (ended_ || paused_) state = ended_ ? AgentState::ended : AgentState::paused;
  boost::json::object status{
      {"id", id},
      {"state", name_of(state)},
      {"project", spec_.is_guest ? "" : plan::json_text(facts().project)},
      {"profiles", plan::json_texts(spec_.profiles)},
      {"sandbox", facts().name},
      {"socket", plan::json_text(agent_socket_path(service_.options.runtime_directory, socket_name_of(spec_)))},
      {"command", command_.empty() ? boost::json::value() : json_of(command_)},
      {"exit_code", exit_ ? exit_->code : boost::json::value()},
      {"labels", json_of(spec_.labels)},
      {"draft", facts().is_draft}};
  if (exit_ && exit_->signal) status["signal"] = *exit_->signal;
  if (timed_out_) status["timed_out"] = true;
  if (!job.empty()) status["job"] = job;
  return status;
}

AgentRecord Agent::record() const {
  const std::scoped_lock lock(mutex_);
  return {spec_, describe()};
}

AgentState Agent::state() const {
  const std::scoped_lock lock(mutex_);
  return state_of(describe());
}

ProcessUsage Agent::process_usage() const {
  // Once it has ended, the pid may be another's.
  ProcessUsage usage = state() == AgentState::ended ? ProcessUsage() : usage_below(facts().init);
  cpu_ms_ = usage.cpu_ms = std::max(usage.cpu_ms, cpu_ms_.load());
  return usage;
}

boost::json::object Agent::status() const {
  const ProcessUsage usage = process_usage();
  const std::scoped_lock lock(mutex_);
  boost::json::object status = describe();
  status["usage"] = {{"cpu_ms", usage.cpu_ms},
                     {"memory_bytes", usage.memory},
                     {"processes", usage.processes},
                     {"sent_bytes", link_->bytes_sent.load()},
                     {"received_bytes", link_->bytes_received.load()},
                     {"output_bytes", output_bytes_.load()}};
  if (service_.options.agent_disk != 0) status["usage"].get_object()["disk_bytes"] = disk_bytes.load();
  return status;
}

Event Agent::event(const char* type, const boost::json::value& data) const {
  return {.agent = id, .job = job, .type = type, .data = boost::json::serialize(data)};
}

void Agent::note(const char* type, const boost::json::value& data) const {
  service_.store.append_or_drop(event(type, data));
}

Store::Change Agent::saving_status() const {
  return [agent = id, status = boost::json::serialize(describe())](Database& database, int64_t) {
    database.run("UPDATE agents SET status = ? WHERE id = ?", {status, agent});
  };
}

void Agent::amend(const std::function<void(AgentSpec&)>& change) {
  const std::scoped_lock lock(mutex_);
  AgentSpec next = spec_;
  change(next);
  service_.store.write(
      [&](Database& database) { database.run("UPDATE agents SET spec = ? WHERE id = ?", {next.stored(), id}); });
  spec_ = std::move(next);
}

void Agent::check_alive() const {
  if (ended_) {
    throw ApiError(409, "sandbox_ended",
                   sys::format("the sandbox of {} has ended; remove the agent, and provision it again", id));
  }
}

const ipc::SpawnChannel& Agent::spawner() const {
  const std::scoped_lock lock(mutex_);
  check_alive();
  if (paused_) throw ApiError(409, "agent_paused", id + " is paused; resume it first");
  ++activity;
  return link_->spawner;
}

ipc::ControlReceived Agent::call(const ipc::ControlMessage& message, const std::vector<int>& descriptors) {
  ipc::ControlReceived answer = link_->call(message, descriptors);
  pass_on_news();  // So that what the call has read is stored before its own event.
  return answer;
}

void Agent::start(const Command& command) {
  const ipc::SpawnChannel& channel = spawner();
  const std::scoped_lock lock(mutex_);
  check_alive();
  if (!command_.empty())
    throw ApiError(409, "already_started", id + " has had its main command; use exec, or provision another agent");
  MainCommand& started = main_.emplace(service_.keeper, key_of("main"), channel, command, service_.options.agent_rate);
  command_ = command.arguments;
  try {
    service_.store.append(event("hutch.started", boost::json::object{{"command", json_of(command_)}}), saving_status());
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
    exit = command.follow([this](const boost::json::object& data, MainCommand::Offsets passed) {
      output_bytes_ = passed[0] + passed[1];
      service_.store.append_or_drop(event("hutch.output", data), [&](Database& database, int64_t) {
        database.run("UPDATE agents SET stdout = ?, stderr = ? WHERE id = ?", {passed[0], passed[1], id});
      });
    });
    static_cast<void>(process_usage());
  });
  const std::scoped_lock lock(mutex_);
  timed_out_ = command.is_timed_out();
  if (timed_out_) exit.code = plan::status_timed_out;
  exit_ = exit;
  boost::json::object ending = exit_json(exit);
  if (timed_out_) ending["timed_out"] = true;
  log_failure_of([&] {
    if (service_.store.append_eventually(event("hutch.exited", ending), saving_status())) command.release();
  });
  exited_.notify_all();
}

Result Agent::exec(const Command& command, const RunOptions& options, const ipc::OutputSink& take) const {
  static_cast<void>(spawner());
  ++service_.running_execs;
  const std::shared_ptr<void> afterwards(nullptr, [this](void*) {
    --service_.running_execs;
    ++activity;
  });
  return client::collect(link_->spawner, client::request_for(command), options, take);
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

void Agent::freeze(bool is_on) const {
  auto [ours, theirs] = ipc::AnswerChannel::pair();
  link_->spawner.send(ipc::Freeze{is_on}, {theirs.fd()});
  theirs.close();
  if (!sys::wait_readable(ours.fd(), std::chrono::seconds(10))) throw sys::Error("the sandbox does not answer");
}

void Agent::set_paused(bool is_paused) {
  const std::scoped_lock freezing(freeze_mutex_);
  freeze(is_paused);
  const std::scoped_lock lock(mutex_);
  check_alive();
  paused_ = is_paused;
  service_.store.append_eventually(event(is_paused ? "hutch.paused" : "hutch.resumed", describe()), saving_status());
}

void Agent::while_frozen(const std::function<void()>& work) {
  const std::scoped_lock freezing(freeze_mutex_);
  const bool was_paused = state() == AgentState::paused;
  freeze(true);
  try {
    work();
  } catch (const std::exception&) {
    freeze(was_paused);
    throw;
  }
  freeze(was_paused);
}

void Agent::end_for_disk(uint64_t bytes) {
  link_->channel.send(ipc::Stop{});
  service_.store.append_eventually(
      event("hutch.over_quota", {{"quota", "agent-disk"}, {"limit", service_.options.agent_disk}, {"used", bytes}}));
}

boost::json::array Agent::requests() {
  const ipc::ControlReceived answer = link_->call(ipc::WaitingRequests{});
  boost::json::array list;
  for (const auto& request : std::get<ipc::WaitingRequests>(answer.message).waiting) {
    Strings options;
    for (const auto& grant : request.grants)
      options.insert(options.end(), {sys::format("--{}", grant.flag()), grant.value});
    list.push_back(
        {{"id", request.id}, {"options", plan::json_texts(options)}, {"reason", plan::json_text(request.reason)}});
  }
  return list;
}

void Agent::pass_on_news() {
  const std::scoped_lock lock(news_mutex_);
  while (link_->was_asked.exchange(false) && !sandbox_.value().has_ended()) {
    log_failure_of([&] {
      for (const auto& request : requests()) {
        const auto number = request.at("id").to_number<uint32_t>();
        if (number > last_request_) note("hutch.requested", request);
        last_request_ = std::max(last_request_, number);
      }
    });
  }
  for (const auto& denial : sandbox_.value().take_denials()) {
    if (!denial_rate_.admit(0)) continue;  // The final report counts them all.
    note("hutch.denied", {{"host", plan::json_text(denial.host)},
                          {"port", denial.port == 0 ? boost::json::value() : denial.port},
                          {"reason", plan::json_text(denial.reason)},
                          {"fix", plan::json_text(denial.fix)}});
  }
}

// The supervisor doesn't know which command was the main one.
boost::json::value Agent::final_report(const Report& report) const {
  boost::json::value whole =
      report.json.empty() ? left_report(service_, facts().name) : boost::json::parse(report.json);
  if (auto* members = whole.if_object(); members != nullptr && exit_ && members->at("exit_code") == 0) {
    (*members)["exit_code"] = exit_->code;
    (*members)["signal"] = exit_json(*exit_).at("signal");
  }
  return whole;
}

void Agent::watch_sandbox(const std::stop_token& stop, int stop_fd) {
  sys::EventLoop loop;
  const sys::Watch news = loop.on(link_->channel.fd(), [] {});
  const sys::Watch kept = loop.on(link_->news_kept.get(), [this] {
    eventfd_t count = 0;
    ::eventfd_read(link_->news_kept.get(), &count);
  });
  const sys::Watch stopped = loop.on(stop_fd, [] {});
  for (bool over = false; !over;) {
    if (!link_->was_asked) loop.run_once();
    if (stop.stop_requested()) return;
    over = sandbox_.value().has_ended();
    pass_on_news();
  }
  const Report report = sandbox_.value().stop();
  std::unique_lock lock(mutex_);
  exited_.wait(lock, stop, [this] { return !main_ || exit_; });
  ended_ = true;
  service_.store.append_eventually(event("hutch.ended", boost::json::object{{"report", final_report(report)}}),
                                   saving_status());
}

boost::json::value Agent::close(Milliseconds grace) {
  watcher_ = {};
  {
    const std::scoped_lock lock(mutex_);
    ended_ = true;
  }
  const Report report = sandbox_.value().stop(grace);
  pass_on_news();
  follower_ = {};
  receipt_.reset();
  server_.reset();
  socket_.reset();
  const std::scoped_lock lock(mutex_);
  main_.reset();
  return final_report(report);
}

}  // namespace hutch::runner
