#include <algorithm>

#include "cli/commands.h"
#include "cli/launch_notes.h"
#include "cli/output.h"
#include "cli/project_policy.h"
#include "cli/resume_recorder.h"
#include "config/embedding.h"
#include "config/merge.h"
#include "ipc/streams.h"
#include "ipc/wire.h"
#include "planner/editor/editor.h"
#include "planner/files/layout.h"
#include "planner/files/project.h"
#include "planner/make_plan.h"
#include "planner/programs/advice.h"
#include "supervisor/image_import.h"
#include "supervisor/launch/registries.h"
#include "supervisor/registry/identity.h"
#include "supervisor/run.h"
#include "supervisor/terminal/front.h"
#include "sys/error.h"
#include "sys/files.h"

namespace hutch::cli {
namespace {

using supervisor::RunRequest;

// The user's shell if the view has it.
std::string default_shell(const plan::Plan& plan, const planner::Facts& facts) {
  const auto& variables = plan.process.environment;
  if (const auto own = std::ranges::find(variables, "SHELL", &plan::Variable::name);
      plan.image && own != variables.end())
    return own->value;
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
  ipc::ControlChannel supervisor;
  std::tie(supervisor, request.parent) = ipc::ControlChannel::pair();
  request.mode = RunRequest::Mode::detached;
  sys::Child child = sys::fork_child([&] { return supervise_in_background(plan, request); });
  request.parent.close();
  auto news = supervisor.receive();
  if (const auto* started = news ? news->as<ipc::Attached>() : nullptr) {
    child.abandon();
    for (const auto& warning : request.quiet ? Strings{} : started->warnings) sys::tell(warning);
    print_line(started->name);
    if (request.own_terminal && !request.quiet && ::isatty(STDERR_FILENO) != 0)
      sys::tell(sys::format("to see it: hutch attach {}", sys::shell_word(started->name)));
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

// What a launch may still put to the user, in this order.
enum class NextOffer : uint8_t { login, fixes, none };

// True if the user has logged in now.
bool offer_login(const Arguments& arguments, const std::string& agent) {
  sys::tell(sys::format("{0} has no API key or login here, and reaches its vendor only with one", agent));
  const auto answer = read_answer(sys::format("Run `hutch login {}` now, once for all projects? [Y/n] ", agent));
  if (!answer || !sys::is_one_of(*answer, {"", "y", "yes"})) return false;
  Arguments own{.operands = {agent}};
  std::ranges::copy_if(arguments.settings, std::back_inserter(own.settings), [](const config::Setting& setting) {
    return setting.key == config::Key::allow_address || setting.key == config::Key::deny;
  });
  const int status = sys::shell_status(sys::fork_child([&] {
                                         try {
                                           return login_command(own);
                                         } catch (const sys::Error& error) {
                                           sys::tell(error.what());
                                           return plan::status_refused;
                                         }
                                       }).wait());
  if (status != 0) ::_exit(status);
  return true;
}

// `agent` is empty unless this is the short form. `earlier` is the launch that this one resumes.
int start_run(const Arguments& arguments, const std::string& agent, const Launch* earlier,
              NextOffer next = NextOffer::login) {
  const bool is_short_form = !agent.empty();
  const auto began = Clock::now();
  std::vector<int> inherited = ipc::pipes_named_in(arguments.operands);
  ipc::check_streams({0, 1, 2});
  const pid_t front = arguments.has("detach") ? 0 : supervisor::split_off_front();
  // A background run's supervisor is another process, and init must be its child.
  auto head_start = arguments.has("detach") ? supervisor::HeadStart() : supervisor::HeadStart::begin();
  const auto caller = config::Caller::current();
  const sys::HostFiles files;
  const auto facts = planner::Facts::of_host(files, caller);
  ProjectPolicy asked(arguments, facts);
  head_start.foresee(asked.policy);
  supervisor::start_clean_if_another(caller, asked.project);
  // No editor is behind a terminal or a log.
  const bool has_editor =
      asked.policy.process.speaks_acp || (::isatty(STDOUT_FILENO) == 0 && !arguments.has("detach") &&
                                          planner::speaks_acp(asked.policy, arguments.operands));
  if (has_editor && arguments.has("detach"))
    throw sys::Error("--acp speaks to an editor on hutch's own input and output; drop --detach");
  asked.policy.process.speaks_acp = has_editor;
  const bool has_terminal = !has_editor && is_short_form && ::isatty(STDIN_FILENO) != 0 && ::isatty(STDOUT_FILENO) != 0;
  const bool has_own_terminal = is_short_form && arguments.has("detach");
  if (!asked.policy.asks && (has_terminal || has_own_terminal)) asked.policy.asks = true;
  if (!asked.policy.files.undo && is_short_form) asked.policy.files.undo = {true, plan::Origin::hutch()};
  LaunchRecorder recorder(arguments, agent, earlier, asked.policy, caller);
  const sys::Fd image_hold = supervisor::provide_image(asked.policy, caller);
  plan::Plan plan = asked.make_plan(facts);
  if (!has_terminal || std::ranges::any_of(arguments.operands, only_asks)) next = NextOffer::none;
  if (next == NextOffer::login && !plan.missing_login.empty()) {
    head_start = {};
    if (offer_login(arguments, agent)) return start_run(arguments, agent, earlier, NextOffer::fixes);
  }
  const LaunchNotes notes(arguments, plan, caller);
  if (next != NextOffer::none && notes.has_offer()) {
    head_start = {};
    notes.offer(plan);
    return start_run(arguments, agent, earlier, NextOffer::none);
  }
  RunRequest request{.caller = caller,
                     .policy = std::move(asked.policy),
                     .command = arguments.operands,
                     .inherited = std::move(inherited),
                     .quiet = arguments.has("quiet"),
                     .said = notes.said(),
                     .began = began,
                     .head_start = std::move(head_start)};
  request.front = front;
  if (has_own_terminal) request.own_terminal = supervisor::size_of_callers_terminal();
  if (request.command.empty()) {
    if (arguments.has("detach"))
      throw sys::Error("--detach needs a command; for an idle sandbox, use `sleep infinity`");
    request.command = {default_shell(plan, facts)};
  }
  request.explain_missing = [&] {
    const auto explanation = planner::explain_missing_command(request.command[0], asked.settings, plan, facts);
    return explanation ? "; " + *explanation : "";
  };
  recorder.follow(plan, request);
  // Whoever waits for the run need not wait for its plan to be freed.
  ::_exit(arguments.has("detach") ? detach(plan, request) : supervisor::run(plan, request).exit_code);
}

// The operands are the agent's arguments.
int start_agent(Arguments arguments, const std::string& agent, const Strings& command, const Launch* earlier) {
  arguments.settings.push_back(config::Setting::flag(config::Key::profile, agent));
  arguments.settings.push_back(config::Setting::flag(config::Key::repo, "true"));
  arguments.operands.insert(arguments.operands.begin(), command.begin(), command.end());
  return start_run(arguments, agent, earlier);
}

}  // namespace

int run_command(const Arguments& arguments) { return start_run(arguments, "", nullptr); }

int short_command(Arguments arguments, const Strings& command) {
  const std::string agent = arguments.operands.front();
  arguments.operands.erase(arguments.operands.begin());
  return start_agent(std::move(arguments), agent, command, nullptr);
}

int start_again(const Arguments& arguments, const Launch& earlier) {
  const std::string& agent = earlier.short_form;
  if (agent.empty()) return start_run(arguments, "", &earlier);
  const Strings command = config::command_of(agent, config::Caller::current());
  if (command.empty()) throw sys::Error(sys::format("the profile {} no longer has a command; put that back", agent));
  return start_agent(arguments, agent, command, &earlier);
}

int embed_command(const Arguments& arguments) {
  auto head_start = supervisor::HeadStart::begin();
  const auto caller = config::Caller::current();
  RunRequest request{.caller = caller,
                     .mode = RunRequest::Mode::embedded,
                     .parent = ipc::ControlChannel(sys::Fd(3)),
                     .quiet = true,
                     .head_start = std::move(head_start)};
  config::Embedding embedding;
  if (arguments.has("embedding")) {
    const std::string bytes = sys::read_all(sys::Fd(4).get(), 16 * sys::mebibyte, "the runner's settings");
    ipc::WireReader reader(bytes);
    reader(embedding);
  }
  request.outlives_parent = embedding.outlives_owner;
  request.policy = embedding.make_policy(arguments.settings, caller);
  request.head_start.foresee(request.policy);
  const sys::HostFiles files;
  const auto facts = planner::Facts::of_host(files, caller);
  supervisor::start_clean_if_another(caller, planner::find_project(request.policy, facts).top.path);
  const sys::Fd image_hold = supervisor::provide_image(request.policy, caller);
  supervisor::provide_registries(request.policy, facts);
  plan::Plan plan = planner::make_plan(request.policy, facts);
  if (plan.role) {
    request.agents_view = sys::Fd(5);
    // These matter only if the server fails.
    ipc::Changed launch{std::exchange(plan.warnings, {})};
    launch.notes.insert(launch.notes.end(), plan.hints.begin(), plan.hints.end());
    request.parent.send(launch);
  }
  return supervisor::run(plan, request).exit_code;
}

}  // namespace hutch::cli
