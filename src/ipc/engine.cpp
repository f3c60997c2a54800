#include "ipc/engine.h"

#include "plan/installation.h"

namespace hutch::ipc {

Coverage Coverage::of(const plan::Plan& plan) {
  Coverage coverage{.project = plan.project,
                    .git_directory = plan.outside_git_directory,
                    .unguarded = plan.unguarded,
                    .holds_settings = sys::contains(plan.profiles, "protect-settings"),
                    .protects_git = plan.protects_git,
                    .has_containers = plan.engine.has_value(),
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

Engine::Engine(const sys::Path& hutch_executable, const std::string& directory) {
  EngineChannel theirs;
  std::tie(channel_, theirs) = EngineChannel::pair();
  sys::Program program{.arguments = {plan::helper_directory(hutch_executable) / "hutch-engine"},
                       .descriptors = {-1, -1, -1, theirs.fd()},
                       .directory = directory};
  for (const char* name : {"HOME", "PATH", "PWD", "USER", "XDG_STATE_HOME"}) {
    if (const auto value = sys::get_env(name)) program.environment.push_back(sys::format("{}={}", name, *value));
  }
  process_ = sys::spawn(program);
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
