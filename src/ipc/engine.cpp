#include "ipc/engine.h"

#include <poll.h>

#include "plan/installation.h"

namespace hutch::ipc {

Coverage Coverage::of(const plan::Plan& plan) {
  Coverage coverage{.project = plan.project,
                    .git_directory = plan.outside_git_directory,
                    .unguarded = plan.unguarded,
                    .holds_settings = plan.holds_settings,
                    .protects_git = plan.protects_git,
                    .has_containers = plan.containers.has_value(),
                    .bounds = plan.undo.bounds};
  for (const auto& guard : plan.guards) coverage.guards.push_back(guard.pattern);
  for (const auto& place : plan.writable) {
    if (!place.is_within(plan.project) && place != plan.outside_git_directory) coverage.other_places.push_back(place);
  }
  for (const auto& step : plan.view.steps) {
    if (conceals(step) && step.target.is_within(plan.project))
      coverage.hidden.push_back(sys::relative_path(step.target, plan.project));
  }
  return coverage;
}

namespace {

sys::Program engine_program(const sys::Path& hutch_executable, const std::string& directory, int channel) {
  sys::Program program{.arguments = {plan::helper_directory(hutch_executable) / "hutch-engine"},
                       .descriptors = {-1, -1, -1, channel},
                       .directory = directory};
  for (const char* name : {"HOME", "PATH", "PWD", "USER", "XDG_STATE_HOME"}) {
    if (const auto value = sys::get_env(name)) program.environment.push_back(sys::format("{}={}", name, *value));
  }
  return program;
}

}  // namespace

Engine::Engine(const sys::Path& hutch_executable, const std::string& directory) {
  EngineChannel theirs;
  std::tie(channel_, theirs) = EngineChannel::pair();
  process_ = sys::spawn(engine_program(hutch_executable, directory, theirs.fd()));
}

Engine Engine::after(Milliseconds delay) {
  if (delay.count() == 0) return Engine(sys::Path(sys::own_executable()), "/");
  EngineChannel ours;
  EngineChannel theirs;
  std::tie(ours, theirs) = EngineChannel::pair();
  sys::Child process = sys::fork_child([&] {
    const sys::Fd signals = sys::catch_signals({SIGURG});
    sys::close_others({theirs.fd(), signals.get()});
    ::setsid();
    for (const int stream : {0, 1, 2}) sys::point_at_null(stream);
    // Its orders come just before the command starts, however long the view has taken.
    pollfd orders{.fd = theirs.fd(), .events = POLLIN, .revents = 0};
    sys::attempt(::poll, &orders, 1, -1);
    sys::wait_readable(signals.get(), delay);
    sys::Program program = engine_program(sys::Path(sys::own_executable()), "/", -1);
    std::vector<char*> environment;
    for (auto& variable : program.environment) environment.push_back(variable.data());
    environment.push_back(nullptr);
    ::dup2(sys::duplicate(theirs.fd(), 4).get(), 3);
    sys::must("leave the directory", ::chdir, "/");
    return ::execle(program.arguments[0].c_str(), program.arguments[0].c_str(), nullptr, environment.data());
  });
  return {std::move(ours), std::move(process)};
}

EngineMessage Engine::receive() const {
  auto news = channel_.receive();
  if (!news) throw sys::Error("the engine was killed, or went past its memory", ECHILD);
  if (const auto* failure = news->as<Failure>()) throw failure->error();
  return std::move(news->message);
}

void Engine::finish() {
  channel_.close();
  if (process_) process_.wait();
}

}  // namespace hutch::ipc
