#include "runner/serve.h"

#include <fcntl.h>
#include <sys/file.h>

#include <boost/json/serialize.hpp>
#include <csignal>

#include "plan/names.h"
#include "runner/agents/housekeeping.h"
#include "runner/api/api.h"
#include "runner/background.h"
#include "runner/e2b/front.h"
#include "runner/fleet/broker.h"
#include "runner/fleet/forwarder.h"
#include "runner/fleet/job_queue.h"
#include "sys/error.h"
#include "sys/files.h"

namespace hutch::runner {
namespace {

sys::Fd claim(const std::string& directory, const std::string& flag) {
  sys::Fd lock =
      sys::open_file(".", O_RDONLY, 0, sys::open_private_directory(directory, true, "choose another " + flag).get());
  if (sys::attempt(::flock, lock.get(), LOCK_EX | LOCK_NB) == -1)
    throw sys::Error(sys::format("another runner is using {}; stop it, or choose another {}", directory, flag));
  return lock;
}

void check_before_creating(const ipc::ServeOptions& options) {
  check_socket_length(options.runtime_directory, "");
  sys::open_private_directory(options.runtime_directory, false, "choose another --runtime-dir");
  sys::open_private_directory(options.state_directory, false, "choose another --state-dir");
  if (options.broker.url.empty()) return;
  check_socket_length(options.runtime_directory,
                      sys::format("{}.{}", plan::generate_name("job"), options.job_attempts));
  Broker broker(options.broker);
  try {
    for (const auto& remark : broker.ensure_streams()) sys::tell(remark);
  } catch (const sys::Error& error) {
    if (error.code() != EAGAIN) throw;  // A cluster that is choosing a leader is no reason not to start.
  }
}

sys::Fd listen_on_network(const ipc::ListenOptions& listen) {
  if (listen.address.empty()) return {};
  const sys::Address address = sys::Address::parse(listen.address).value();
  sys::Fd socket = sys::open_socket(address.family(), SOCK_STREAM | SOCK_NONBLOCK);
  sys::serve_on(socket.get(), address, listen.port);
  return socket;
}

// Until the jobs are done, the time is up, or another signal comes.
void drain(Service& service, int signals) {
  service.is_draining = true;
  if (service.running_jobs > 0)
    sys::tell(sys::format("waiting for {}; signal again to stop now", sys::counted(service.running_jobs, "job")));
  const auto deadline = Clock::now() + service.options.drain;
  while (service.running_jobs > 0 && Clock::now() < deadline && !sys::wait_readable(signals, Milliseconds(20))) {
  }
}

void mark_running(Store& store, bool running, bool is_last = false) {
  const bool was_running =
      store.read([](Database& database) { return database.number("SELECT running FROM runner"); }) != 0;
  const Event event = running ? Event{.type = "hutch.startup",
                                      .data = boost::json::serialize(boost::json::object{{"after_crash", was_running},
                                                                                         {"version", HUTCH_VERSION}})}
                              : Event{.type = "hutch.shutdown", .data = "{}"};
  const auto mark = [&](Database& database, int64_t) {
    database.run("UPDATE runner SET running = ?", {int64_t{running}});
  };
  is_last ? store.seal(event, mark) : static_cast<void>(store.append(event, mark));
}

}  // namespace

void serve(const ipc::ServeOptions& options) {
  constexpr uint64_t enough_descriptors = 65536;
  const sys::Fd signals = sys::catch_signals({SIGTERM, SIGINT, SIGHUP});  // Before any thread starts.
  sys::set_descriptor_limit(enough_descriptors);
  Settings settings(options);
  check_before_creating(options);
  sys::Fd network_listener = listen_on_network(options.listen);
  const sys::Fd runtime_lock = claim(options.runtime_directory, "--runtime-dir");
  std::optional<SocketFile> socket(std::in_place, options.runtime_directory + "/api.sock", false);
  const sys::Fd state_lock =
      options.state_directory == options.runtime_directory ? sys::Fd() : claim(options.state_directory, "--state-dir");

  Service service(std::move(settings));
  mark_running(service.store, true);
  Agents agents(service);
  Roster roster(service.token);
  std::optional<e2b::Front> e2b;
  if (options.listen.speaks_e2b) e2b.emplace(service, agents, roster);
  service.keeper.settle();
  std::optional<QueueWorker> worker;
  if (!options.broker.url.empty()) worker.emplace(service, agents, roster);

  std::list<http::Server> servers;
  servers.emplace_back(service.loop, std::move(socket->listener), platform_api(service, agents));
  if (network_listener) {
    const http::Server::Options own = network_api(service, agents);
    servers.emplace_back(service.loop, std::move(network_listener),
                         e2b ? e2b->control().with_uploads(e2b->beside(own)) : own);
  }
  std::jthread housekeeper = start_thread([&](const std::stop_token& stop, int) { keep_house(service, agents, stop); });
  std::jthread forwarder;
  std::jthread queue;
  if (worker) {
    forwarder = start_thread([&](const std::stop_token& stop, int) { forward_events(service, stop); });
    queue = start_thread([&](const std::stop_token& stop, int) { worker->work(stop); });
  }
  sys::tell("serving on " + socket->path());
  while (!sys::next_signal(signals.get())) sys::wait_readable(signals.get(), std::chrono::hours(1));

  drain(service, signals.get());
  queue = {};
  housekeeper = {};
  const bool keeps_agents = options.keep_agents.count() != 0;
  for (const auto deadline = Clock::now() + options.drain;
       keeps_agents && service.running_execs > 0 && Clock::now() < deadline;) {
    if (sys::wait_readable(signals.get(), Milliseconds(20))) break;
  }
  if (!keeps_agents) agents.close(default_grace);
  log_failure_of([&] { mark_running(service.store, false, keeps_agents); });
  await_forwarding(service);
  if (!keeps_agents) return;
  for (auto& server : servers) server.wind_down(std::chrono::seconds(1));
  socket.reset();
  // Every destructor would end something. The next runner goes on from here as it would after a crash.
  ::_exit(0);
}

}  // namespace hutch::runner
