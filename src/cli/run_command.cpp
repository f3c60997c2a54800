#include <algorithm>

#include "cli/commands.h"
#include "cli/output.h"
#include "ipc/streams.h"
#include "planner/files/layout.h"
#include "planner/make_plan.h"
#include "planner/programs/advice.h"
#include "supervisor/run.h"
#include "sys/error.h"
#include "sys/files.h"

namespace hutch::cli {
namespace {

using supervisor::RunRequest;

// The user's shell if the view has it.
std::string default_shell(const plan::Plan& plan, const planner::Facts& facts) {
  const auto shell = facts.caller.environment.path("SHELL");
  return shell && planner::Layout(plan.view.steps).reaches(facts.files.resolve(*shell)) ? shell->text() : "/bin/sh";
}

int supervise_in_background(const plan::Plan& plan, RunRequest& request) {
  try {
    sys::must("leave the caller's session", ::setsid);
    std::vector<int> kept = request.inherited;
    kept.push_back(request.parent.fd());
    sys::close_others(std::move(kept));
    for (const int stream : {0, 1, 2}) sys::point_at_null(stream);
    return supervisor::run(plan, request).exit_code;
  } catch (const std::exception& error) {
    request.parent.send(ipc::Failure{.message = error.what()});
    return plan::status_refused;
  }
}

int detach(const plan::Plan& plan, RunRequest& request) {
  ipc::Channel supervisor;
  std::tie(supervisor, request.parent) = ipc::Channel::pair();
  request.mode = RunRequest::Mode::detached;
  sys::Child child = sys::fork_child([&] { return supervise_in_background(plan, request); });
  request.parent.close();
  auto news = supervisor.receive();
  if (const auto* started = news ? news->as<ipc::Attached>() : nullptr) {
    child.abandon();
    for (const auto& warning : request.quiet ? Strings{} : plan.warnings) sys::tell(warning);
    print_line(started->name);
    return 0;
  }
  child.wait();
  if (const auto* refused = news ? news->as<ipc::NotStarted>() : nullptr) {
    sys::tell(refused->message);
    return refused->status;
  }
  const auto* failure = news ? news->as<ipc::Failure>() : nullptr;
  throw sys::Error(failure != nullptr ? failure->message : "the sandbox ended before its command started");
}

}  // namespace

int run_command(const Arguments& arguments) {
  RunRequest request{.command = arguments.operands,
                     .inherited = ipc::pipes_named_in(arguments.operands),
                     .quiet = arguments.has("quiet")};
  ipc::check_streams({0, 1, 2});
  const auto caller = config::Caller::current();
  const sys::HostFiles files;
  const auto facts = planner::Facts::of_host(files, caller);
  const plan::Plan plan = planner::make_plan(config::make_policy(arguments.settings, caller), facts);
  if (request.command.empty()) {
    if (arguments.has("detach"))
      throw sys::Error("--detach needs a command; for an idle sandbox, use `sleep infinity`");
    request.command = {default_shell(plan, facts)};
  }
  request.explain_missing = [&] {
    const auto explanation = planner::explain_missing_command(request.command[0], arguments.settings, plan, facts);
    return explanation ? "; " + *explanation : "";
  };
  return arguments.has("detach") ? detach(plan, request) : supervisor::run(plan, request).exit_code;
}

int short_command(Arguments arguments, const Strings& command) {
  arguments.settings.push_back(config::Setting::flag(config::Key::profile, arguments.operands.front()));
  arguments.settings.push_back(config::Setting::flag(config::Key::repo, "true"));
  arguments.operands.erase(arguments.operands.begin());
  arguments.operands.insert(arguments.operands.begin(), command.begin(), command.end());
  return run_command(arguments);
}

int embed_command(const Arguments& arguments) {
  RunRequest request{.mode = RunRequest::Mode::embedded, .parent = ipc::Channel(sys::Fd(3)), .quiet = true};
  return supervisor::run(planner::make_plan(arguments.settings, config::Caller::current()), request).exit_code;
}

}  // namespace hutch::cli
