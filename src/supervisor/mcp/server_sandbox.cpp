#include "supervisor/mcp/server_sandbox.h"

#include "ipc/helper_frames.h"
#include "ipc/session.h"
#include "ipc/wire.h"
#include "plan/installation.h"
#include "settings/server_values.h"

namespace hutch::supervisor {
namespace {

constexpr size_t most_connections = 32;
constexpr Milliseconds server_patience{60'000};

void turn_away(const sys::Fd& client, const std::string& why) {
  const std::string frames = ipc::frame_of(ipc::Frame::errors, sys::format("hutch: {}\n", sys::printable(why))) +
                             ipc::frame_of(ipc::Frame::exit, std::string(1, plan::status_refused));
  sys::attempt(::send, client.get(), frames.data(), frames.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
}

// In a process of its own, since this is where the secrets are read.
void start_server(const plan::LocalServer& server, const ipc::SpawnChannel& spawner, const ipc::GatewayChannel& filter,
                  int client) {
  settings::ServerValues values =
      (server.gets_secrets ? settings::fill_in_server : settings::fill_in_harmless)(server.definition, sys::get_env);
  if (!server.search_path.empty()) values.environment.emplace("PATH", server.search_path);
  ipc::Spawn order{.arguments = values.command, .directory = server.directory, .contained = true};
  if (order.arguments[0].starts_with("~/")) order.arguments[0].replace(0, 1, config::Caller::current().home.text());
  for (const auto& [name, value] : values.environment) order.environment.push_back(name + "=" + value);
  const config::Caller caller = config::Caller::current();
  for (const auto& pattern : server.own_variables) {
    for (const auto& [name, value] : caller.environment.matching(pattern))
      settings::note_secrets_of(name, value, values);
  }
  const std::array pipes{sys::make_pipe(), sys::make_pipe(), sys::make_pipe()};
  const auto session = ipc::SessionChannel::pair();
  ipc::Session::start(spawner, order, {pipes[0].read.get(), pipes[1].write.get(), pipes[2].write.get()},
                      session.second.fd());
  filter.send(ipc::FilterServer{server.name, server.tools, values.secrets},
              {client, session.first.fd(), pipes[0].write.get(), pipes[1].read.get(), pipes[2].read.get()});
}

}  // namespace

ServerSandbox::ServerSandbox(sys::EventLoop& loop, const plan::LocalServer& server, const config::Embedding& embedding,
                             int agents_view)
    : loop_(loop), server_(server) {
  ipc::ControlChannel theirs;
  std::tie(channel_, theirs) = ipc::ControlChannel::pair();
  ipc::WireWriter writer;
  writer(embedding);
  const sys::Fd orders = sys::memory_file(writer.take());
  Strings environment = sys::whole_environment();
  // These are for the agent's commands.
  std::erase_if(environment, [](const std::string& entry) { return entry.starts_with("HUTCH_EXEC_"); });
  // The running program, even if an upgrade has replaced its file.
  supervisor_ = sys::spawn({.arguments = {"/proc/self/exe", "__embed", "--embedding"},
                            .environment = std::move(environment),
                            .descriptors = {-1, -1, errors_.get(), theirs.fd(), orders.get(), agents_view},
                            .directory = "/"});
  watch_ = loop_.on(channel_.fd(), [this] {
    if (channel_.has_input()) hear();
  });
}

std::string ServerSandbox::about_it(const std::string& text) const {
  return sys::format("the MCP server {}: {}", server_.name, text);
}

std::optional<ipc::ControlMessage> ServerSandbox::hear() {
  auto news = channel_.receive();
  if (!news) {
    has_ended_ = true;
    watch_.reset();
    const Strings lines = sys::split(sys::read_from_start(errors_), '\n');
    if (!spawner_)
      failure_ = "it can't start: " + (lines.empty() ? "" : lines.back().substr(lines.back().find(' ') + 1));
    serve_waiting();
  } else if (news->as<ipc::Attached>() != nullptr) {
    spawner_ = ipc::SpawnChannel(std::move(news->descriptors.at(0)));
    serve_waiting();
  } else if (auto* notes = news->as<ipc::Changed>(); notes != nullptr && !spawner_) {
    launch_notes_ = std::move(notes->notes);
  } else if (news->as<ipc::NewRequest>() != nullptr) {
    // Not now, since another question may be waiting for its answer.
    request_watch_ = loop_.after(Milliseconds(0), [this] { on_request(); });
  } else if (auto* finished = news->as<ipc::Finished>()) {
    report_ = std::move(finished->report);
  } else if (news->as<plan::Denial>() == nullptr && news->as<plan::Traffic>() == nullptr) {
    return std::move(news->message);
  }
  return std::nullopt;
}

void ServerSandbox::connect(sys::Fd client) {
  if (waiting_.size() + connections_.size() == most_connections) {
    turn_away(client, about_it(sys::format("it already has {} connections, which is the limit", most_connections)));
    return;
  }
  waiting_.push_back(std::move(client));
  if (spawner_ || has_ended_) serve_waiting();
}

void ServerSandbox::serve_waiting() {
  for (const auto& client : std::exchange(waiting_, {})) {
    try {
      if (has_ended_) throw sys::Error(failure_.empty() ? "its sandbox has ended" : failure_);
      serve(client);
    } catch (const sys::Error& error) {
      turn_away(client, about_it(error.what()));
    }
  }
}

void ServerSandbox::serve(const sys::Fd& client) {
  const auto ends = ipc::GatewayChannel::pair();
  sys::Child filter = sys::spawn({.arguments = {plan::helper_path("hutch-gateway"), "mcp-filter"},
                                  .descriptors = {-1, -1, -1, ends.second.fd()},
                                  .directory = "/"});
  sys::fork_child([&] {
    try {
      start_server(server_, spawner_, ends.first, client.get());
    } catch (const sys::Error& error) {
      turn_away(client, about_it(error.what()));
    }
    return 0;
  }).wait();
  const auto connection = connections_.insert(connections_.end(), {.filter = std::move(filter)});
  connection->watch = loop_.on(connection->filter.pidfd(), [this, connection] {
    has_failed_once_ |= connection->filter.wait() != 0;
    connections_.erase(connection);
  });
}

ipc::ControlMessage ServerSandbox::ask(const ipc::ControlMessage& question) {
  const auto await_news = [this] {
    if (has_ended_) throw sys::Error(about_it(failure_.empty() ? "its sandbox has ended" : failure_));
    if (sys::wait_readable(channel_.fd(), server_patience)) return;
    supervisor_.signal(SIGKILL);
    throw sys::Error(about_it("its sandbox did not answer, and was ended"));
  };
  while (!spawner_) {
    await_news();
    hear();
  }
  channel_.send(question);
  for (;;) {
    await_news();
    auto answer = hear();
    if (const auto* refusal = answer ? std::get_if<ipc::Failure>(&*answer) : nullptr) throw refusal->error();
    if (answer) return std::move(*answer);
  }
}

std::vector<plan::Request> ServerSandbox::requests() {
  return std::get<ipc::WaitingRequests>(ask(ipc::WaitingRequests{})).waiting;
}

void ServerSandbox::begin_stop() const { channel_.try_send(ipc::Stop{.grace_ms = 1000}); }

void ServerSandbox::finish(plan::Report& report) {
  waiting_.clear();
  for (auto& connection : connections_)
    has_failed_once_ |= connection.filter.wait_for(Milliseconds(0)).value_or(0) != 0;
  connections_.clear();
  while (!has_ended_ && sys::wait_readable(channel_.fd(), server_patience)) hear();
  supervisor_ = {};
  if (!failure_.empty()) report.warnings.push_back(about_it(failure_));
  if (!report_) {
    report.teardown.verified &= !spawner_;
    return;
  }
  report.teardown.verified &= report_->teardown.verified;
  std::ranges::move(report_->teardown.survivors, std::back_inserter(report.teardown.survivors));
  std::ranges::move(report_->protected_changed, std::back_inserter(report.protected_changed));
  for (auto& denial : report_->denied) {
    denial.server = server_.name;
    report.denied.push_back(std::move(denial));
  }
  for (const auto& line : report_->warnings) report.warnings.push_back(about_it(line));
  if (!has_failed_once_) return;
  report.warnings.push_back(about_it(
      sys::format("it ended with an error; if it lacks something: hutch grant --save --mcp {} OPTIONS", server_.name)));
  for (const auto& line : launch_notes_) report.warnings.push_back(about_it(line));
}

}  // namespace hutch::supervisor
