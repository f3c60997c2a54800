#include "supervisor/probe.h"

#include "protocol/capture.h"

namespace hutch::supervisor {
namespace {

protocol::Plan unattended(protocol::Plan plan) {
  plan.network.listeners.clear();
  plan.limits = {};
  if (plan.engine) std::erase(plan.process.sockets, plan.engine->socket);
  plan.engine.reset();
  return plan;
}

}  // namespace

ProbeSandbox::ProbeSandbox(protocol::Plan plan) : plan_(unattended(std::move(plan))), sandbox_(plan_) {
  sandbox_.provide_network();
  sandbox_.await_ready();
}

protocol::Captured ProbeSandbox::run(const Strings& command, Milliseconds limit, std::string_view input) const {
  return protocol::capture(sandbox_.door, {.arguments = command, .contained = true},
                           {.input = input, .deadline = limit, .max_bytes = size_t{256} << 20});
}

}  // namespace hutch::supervisor
