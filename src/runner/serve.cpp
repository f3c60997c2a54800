#include "runner/serve.h"

#include <fcntl.h>
#include <sys/file.h>

#include <boost/json/serialize.hpp>
#include <csignal>

#include "plan/names.h"
#include "runner/api/api.h"
#include "runner/background.h"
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
  Broker(options.broker).check_connected();
}

void mark_running(Store& store, bool running) {
  const bool was_running =
      store.read([](Database& database) { return database.number("SELECT running FROM runner"); }) != 0;
  const Event event = running ? Event{.type = "hutch.startup",
                                      .data = boost::json::serialize(boost::json::object{{"after_crash", was_running},
                                                                                         {"version", HUTCH_VERSION}})}
                              : Event{.type = "hutch.shutdown", .data = "{}"};
  store.append(event,
               [&](Database& database, int64_t) { database.run("UPDATE runner SET running = ?", {int64_t{running}}); });
}

}  // namespace

void serve(const ipc::ServeOptions& options) {
  constexpr uint64_t enough_descriptors = 65536;
  const sys::Fd signals = sys::catch_signals({SIGTERM, SIGINT, SIGHUP});  // Before any thread starts.
  sys::set_descriptor_limit(enough_descriptors);
  check_before_creating(options);
  const sys::Fd runtime_lock = claim(options.runtime_directory, "--runtime-dir");
  SocketFile socket(options.runtime_directory + "/api.sock", false);
  const sys::Fd state_lock =
      options.state_directory == options.runtime_directory ? sys::Fd() : claim(options.state_directory, "--state-dir");

  Service service(options);
  mark_running(service.store, true);
  Agents agents(service);
  const http::Server api(service.loop, std::move(socket.listener), platform_api(service, agents));
  std::jthread forwarder;
  std::jthread queue;
  if (!options.broker.url.empty()) {
    forwarder = start_thread([&](const std::stop_token& stop, int) { forward_events(service, stop); });
    queue = start_thread([&](const std::stop_token& stop, int) { work_on_queue(service, agents, stop); });
  }
  sys::tell("serving on " + socket.path());

  while (!sys::next_signal(signals.get())) sys::wait_readable(signals.get(), std::chrono::hours(1));
  queue = {};
  agents.close(default_grace);
  mark_running(service.store, false);
  await_forwarding(service);
}

}  // namespace hutch::runner
