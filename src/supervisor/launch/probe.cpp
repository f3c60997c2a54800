#include "supervisor/launch/probe.h"

#include <sched.h>

#include "sys/files.h"

namespace hutch::supervisor {
namespace {

plan::Plan unattended(plan::Plan plan) {
  plan.network.listeners.clear();
  plan.limits = {};
  plan.process.traps = sys::Traps::none;
  // Nothing fills a copy here or makes a placeholder, so the host's own files are in view, read-only.
  std::erase_if(plan.view.steps, [&](const auto& step) {
    return std::ranges::count(plan.holding.placeholders, step.target, &plan::Placeholder::path) > 0;
  });
  for (auto& step : plan.view.steps) {
    if (step.purpose == plan::Purpose::mask) {
      step.kind = plan::MountStep::Kind::data;
      step.creates = false;
    } else if (step.kind == plan::MountStep::Kind::copy) {
      step = {.kind = plan::MountStep::Kind::rebind, .target = step.target, .read_only = true, .optional = true};
    }
  }
  // What root has changed is only read here.
  if (plan::MountStep& root = plan.view.steps.at(0); plan.image && !root.source.empty()) {
    if (sys::try_lstat(root.source)) root.layers.insert(root.layers.begin(), root.source);
    root.source = {};
  }
  // A draft has no root or store of its own before its first run.
  const auto is_missing = [](const sys::Path& path) { return !sys::try_lstat(path); };
  if (plan.image) std::erase_if(plan.view.steps[0].layers, is_missing);
  std::erase_if(plan.view.steps,
                [&](const auto& step) { return step.purpose == plan::Purpose::images && is_missing(step.source); });
  if (plan.containers) std::erase(plan.process.sockets, plan.containers->socket);
  plan.containers.reset();

  return plan;
}

// An image's git may be missing, or the command's own work.
void return_to_host_system(plan::Plan& plan, const plan::Image& image) {
  auto& steps = plan.view.steps;
  std::erase_if(steps, [&](const plan::MountStep& step) {
    const auto holds_it = [&](const plan::MountStep& system) {
      return !system.target.is_root() && step.target.is_within(system.target);
    };
    const bool is_projects = step.target.is_within(plan.project) || step.target.is_within(plan.home);
    return step.target.is_root() || (!is_projects && std::ranges::any_of(image.host_system, holds_it));
  });
  steps.insert(steps.begin(), image.host_system.begin(), image.host_system.end());
  plan.view.mount_points.clear();
  plan.process.environment = {{"PATH", image.host_path}, {"HOME", plan.home}};
  plan.process.is_root = false;
  plan.process.guest = plan::Guest::none;
  plan.process.other_ids.reset();
  plan.process.uid = ::geteuid();
  plan.process.gid = ::getegid();
}

plan::Plan read_only_copy(plan::Plan plan) {
  if (const auto image = std::exchange(plan.image, std::nullopt)) return_to_host_system(plan, *image);
  using Kind = plan::MountStep::Kind;
  std::erase_if(plan.view.steps, [](const auto& step) {
    return step.purpose == plan::Purpose::socket || step.purpose == plan::Purpose::device ||
           (step.kind == Kind::bind && !sys::try_lstat(step.source));
  });
  for (auto& step : plan.view.steps) {
    // Git must answer by the real config.
    if (step.kind == Kind::link_cover) step = {.kind = Kind::rebind, .target = step.target, .read_only = true};
    step.read_only |= step.kind == Kind::bind;
    step.optional |= step.kind == Kind::rebind || step.kind == Kind::hide;
  }
  plan.network = {};
  std::erase_if(plan.view.steps,
                [](const auto& step) { return step.target.is_within(sys::Path(plan::Asking::programs)); });
  plan.process.namespaces |= CLONE_NEWNET;
  plan.process.filter = plan::SyscallFilter::standard;
  plan.process.sockets.clear();
  plan.process.directory = plan.project;
  plan.process.wrapper = plan.process.killer = {};
  return plan;
}

}  // namespace

ProbeSandbox::ProbeSandbox(plan::Plan plan) : plan_(unattended(std::move(plan))), sandbox_(plan_) {
  sandbox_.provide_network();
  sandbox_.await_view();
  sandbox_.await_ready();
}

ipc::Captured ProbeSandbox::run(const Strings& command, Milliseconds limit, std::string_view input) const {
  return ipc::capture(sandbox_.spawner, {.arguments = command, .contained = true},
                      {.input = input, .deadline = limit, .max_bytes = size_t{256} << 20});
}

git::ConfinedRunner read_only_runner(const plan::Plan& plan) {
  return
      [&plan, sandbox = std::shared_ptr<ProbeSandbox>()](const Strings& command) mutable -> std::optional<std::string> {
        try {
          if (!sandbox) sandbox = std::make_shared<ProbeSandbox>(read_only_copy(plan));
          ipc::Captured answer = sandbox->run(command, std::chrono::seconds(10));
          if (answer.succeeded()) return std::move(answer.output);
        } catch (const sys::Error&) {
          sandbox.reset();
        }
        return std::nullopt;
      };
}

}  // namespace hutch::supervisor
