#include "sandbox/init.h"

#include <algorithm>

#include "sandbox/commands.h"
#include "sandbox/freezer.h"
#include "sandbox/guest_setup.h"
#include "sandbox/leftovers.h"
#include "sandbox/limit_watch.h"
#include "sandbox/podman.h"
#include "sandbox/sudo_service.h"
#include "sys/error.h"
#include "sys/process_table.h"

namespace hutch::sandbox {
namespace {

class Init {
 public:
  Init(const plan::Plan& plan, const ipc::InitChannel& supervisor, const ipc::SpawnChannel& spawner,
       const ipc::InitChannel& engine)
      : supervisor_(supervisor),
        spawner_(spawner),
        engine_(engine),
        commands_(loop_, plan.process, supervisor),
        limits_(loop_, plan.limits, supervisor),
        leftovers_(plan.process),
        sudo_(loop_, plan.process),
        children_(sys::catch_signals({SIGCHLD})) {
    supervisor_watch_ = loop_.on(supervisor_.fd(), [this] { hear_supervisor(); });
    spawner_watch_ = loop_.on(spawner_.fd(), [this] { hear_spawner(); });
    children_watch_ = loop_.on(children_.get(), [this] {
      sys::next_signal(children_.get());
      commands_.reap();
    });
    if (engine_) {
      engine_watch_ = loop_.on(engine_.fd(), [this] {
        if (!hear_engine()) engine_watch_.reset();
      });
    }
    // Kept here, because the supervisor is stopped while its command is suspended.
    if (plan.limits.timeout.count() != 0) {
      timeout_ = loop_.after(plan.limits.timeout, [this] {
        ended_.timed_out = !stopping_;
        stop(plan::timeout_grace);
      });
    }
  }

  ipc::Ended run() {
    while (!is_over()) loop_.run_once();
    limits_.look();
    if (const std::string left = stopping_ ? "" : leftovers_.describe(commands_); !left.empty())
      supervisor_.try_send(ipc::Warning{left});
    if (engine_.try_send(stopping_ ? ipc::InitMessage(ipc::Stop{}) : ipc::Exited{})) {
      const auto deadline = Clock::now() + container_grace + Milliseconds(500);
      while (sys::wait_readable(engine_.fd(), std::chrono::ceil<Milliseconds>(deadline - Clock::now())) &&
             hear_engine()) {
      }
    }
    if (commands_.reap()) {
      ended_.killed = std::ranges::count_if(sys::list_processes(), [&](const auto& process) {
        return process.pid != 1 && !process.is_zombie && !commands_.is_leader(process.pid);
      });
    }
    return ended_;
  }

 private:
  [[nodiscard]] bool is_over() const {
    return commands_.killers_are_done() && (commands_.main_has_ended() || (stopping_ && commands_.empty()));
  }

  void hear_supervisor() {
    auto request = supervisor_.receive();
    if (!request) ::_exit(plan::status_refused);  // The lifeline: pid 1's exit ends every process.
    if (const auto* wanted = request->as<ipc::Stop>()) stop(Milliseconds(wanted->grace_ms));
    if (request->as<ipc::ServeSockets>() != nullptr) {
      gateway_ = ipc::SocketChannel(std::move(request->descriptors.at(0)));
      gateway_watch_ = loop_.on(gateway_.fd(), [this] { hear_gateway(); });
    }
  }

  void hear_spawner() {
    try {
      auto request = spawner_.receive();
      if (!request) spawner_watch_.reset();
      const auto* spawn = request ? request->as<ipc::Spawn>() : nullptr;
      if (spawn != nullptr && !stopping_ && !commands_.main_has_ended())
        commands_.start(*spawn, std::move(request->descriptors));
      if (!request || spawn != nullptr || request->descriptors.empty()) return;
      const ipc::AnswerChannel asker(std::move(request->descriptors[0]));
      if (const auto* call = request->as<ipc::FileCall>()) commands_.start(*call, asker);
      if (const auto* wanted = request->as<ipc::Freeze>()) {
        wanted->is_on ? freezer_.freeze([this](pid_t pid) { return commands_.is_leader(pid); }) : freezer_.thaw();
        asker.try_send(ipc::Done{});
      }
    } catch (const sys::Error& error) {
      supervisor_.try_send(ipc::Warning{error.what()});  // One bad request must not end the others.
    }
  }

  bool hear_engine() {
    const auto news = engine_.receive();
    if (news) supervisor_.try_send(news->message);
    return news.has_value();
  }

  void hear_gateway() {
    auto request = gateway_.receive();
    const auto* wanted = request ? request->as<ipc::OpenSocket>() : nullptr;
    if (wanted == nullptr) {
      gateway_watch_.reset();
      return;
    }
    const sys::Fd socket(::socket(wanted->family == AF_INET6 ? AF_INET6 : AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    gateway_.try_send(*wanted, socket ? std::vector{socket.get()} : std::vector<int>{});
  }

  void stop(Milliseconds grace) {
    if (stopping_ && Clock::now() + grace >= kill_time_) return;
    commands_.note_stop(ended_.timed_out);
    freezer_.thaw();
    if (!std::exchange(stopping_, true)) commands_.signal_all(SIGTERM);
    kill_time_ = Clock::now() + grace;
    grace_ = loop_.after(grace, [this] { commands_.signal_all(SIGKILL); });
  }

  sys::EventLoop loop_;
  const ipc::InitChannel& supervisor_;
  const ipc::SpawnChannel& spawner_;
  const ipc::InitChannel& engine_;
  Commands commands_;
  LimitWatch limits_;
  Leftovers leftovers_;
  SudoService sudo_;
  Freezer freezer_;
  sys::Fd children_;
  ipc::SocketChannel gateway_;
  sys::Watch supervisor_watch_;
  sys::Watch spawner_watch_;
  sys::Watch children_watch_;
  sys::Watch gateway_watch_;
  sys::Watch engine_watch_;
  sys::Watch timeout_;
  sys::Watch grace_;

  Clock::time_point kill_time_;
  bool stopping_ = false;
  ipc::Ended ended_;
};

}  // namespace

ipc::Ended serve(const plan::Plan& plan, const ipc::InitChannel& supervisor, const ipc::SpawnChannel& spawner,
                 const ipc::InitChannel& engine) {
  for (const auto& fault : set_up_guest(plan)) supervisor.try_send(ipc::Warning{fault});
  return Init(plan, supervisor, spawner, engine).run();
}

}  // namespace hutch::sandbox
