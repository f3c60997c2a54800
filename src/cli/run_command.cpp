#include <algorithm>

#include "cli/commands.h"
#include "cli/output.h"
#include "policy/make_plan.h"
#include "protocol/streams.h"
#include "supervisor/run.h"
#include "sys/error.h"
#include "sys/files.h"

namespace hutch::cli {
namespace {

using supervisor::RunRequest;

// The user's shell if the view has it.
std::string default_shell(const protocol::Plan& plan) {
  const auto shell = sys::get_env("SHELL");
  const auto real = shell ? sys::real_path(*shell) : std::nullopt;
  const auto shows = [&](const protocol::MountStep& step) {
    return step.target == step.source && step.target != "/" && real->starts_with(step.target);
  };
  return real && (real->starts_with("/usr/") || std::ranges::any_of(plan.view.steps, shows)) ? *shell : "/bin/sh";
}

int supervise_in_background(const protocol::Plan& plan, RunRequest& request) {
  try {
    sys::must("leave the caller's session", ::setsid);
    sys::close_others({request.parent.fd()});
    for (const int stream : {0, 1, 2}) sys::point_at_null(stream);
    return supervisor::run(plan, request).exit_code;
  } catch (const std::exception& error) {
    request.parent.send(protocol::Failure{.message = error.what()});
    return protocol::status_refused;
  }
}

int detach(const protocol::Plan& plan, RunRequest& request) {
  protocol::Channel supervisor;
  std::tie(supervisor, request.parent) = protocol::Channel::pair();
  request.mode = RunRequest::Mode::detached;
  sys::Child child = sys::fork_child([&] { return supervise_in_background(plan, request); });
  request.parent.close();
  auto news = supervisor.receive();
  if (const auto* started = news ? news->as<protocol::Attached>() : nullptr) {
    child.abandon();
    print_line(started->name);
    return 0;
  }
  child.wait();
  if (const auto* refused = news ? news->as<protocol::NotStarted>() : nullptr) {
    sys::tell(refused->message);
    return refused->status;
  }
  const auto* failure = news ? news->as<protocol::Failure>() : nullptr;
  throw sys::Error(failure != nullptr ? failure->message : "the sandbox ended before its command started");
}

}  // namespace

int run_command(const Arguments& arguments) {
  RunRequest request{.command = arguments.operands, .quiet = arguments.has("quiet")};
  protocol::check_streams({0, 1, 2});
  const auto caller = policy::Caller::current();
  const protocol::Plan plan = policy::make_plan(arguments.settings, caller);
  if (request.command.empty()) {
    if (arguments.has("detach"))
      throw sys::Error("--detach needs a command; for an idle sandbox, use `sleep infinity`");
    request.command = {default_shell(plan)};
  }
  request.explain_missing = [&] {
    const auto explanation = policy::explain_missing_command(request.command[0], plan, caller);
    return explanation ? "; " + *explanation : "";
  };
  return arguments.has("detach") ? detach(plan, request) : supervisor::run(plan, request).exit_code;
}

int embed_command(const Arguments& arguments) {
  RunRequest request{.mode = RunRequest::Mode::embedded, .parent = protocol::Channel(sys::Fd(3)), .quiet = true};
  return supervisor::run(policy::make_plan(arguments.settings, policy::Caller::current()), request).exit_code;
}

}  // namespace hutch::cli
