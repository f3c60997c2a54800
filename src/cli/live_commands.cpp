#include <algorithm>
#include <thread>

#include "cli/commands.h"
#include "cli/live_sandbox.h"
#include "cli/output.h"
#include "cli/status_states.h"
#include "config/quantities.h"
#include "ipc/streams.h"
#include "plan/json.h"
#include "plan/names.h"
#include "planner/editor/editor.h"
#include "supervisor/registry/endings.h"
#include "supervisor/registry/registry.h"
#include "supervisor/summary.h"
#include "supervisor/terminal/foreground.h"
#include "sys/error.h"
#include "sys/files.h"

// The commands that act on a live sandbox.
namespace hutch::cli {
namespace {

template <class Answer>
ipc::ControlReceived ask(const std::string& name, const ipc::ControlMessage& request) {
  ipc::ControlReceived answer = ask_sandbox(name, request);
  if (answer.as<Answer>() == nullptr) throw sys::Error(sys::format("the sandbox {} is ending", name));
  return answer;
}

void copy_log(int file) {
  std::array<char, 65536> block;
  while (const ssize_t size = sys::must("read the log", ::read, file, block.data(), block.size())) {
    const std::string_view text(block.data(), size);
    // The command wrote these to a pipe, and gets no say over the reader's terminal.
    print(::isatty(STDOUT_FILENO) != 0 ? sys::printable(text, "\n\t") : std::string(text));
  }
}

}  // namespace

int ps_command(const Arguments& arguments) {
  boost::json::array list;
  std::vector<Strings> rows{{"NAME", "PID", "STARTED", "PROFILES", "PROJECT", "COMMAND"}};
  const supervisor::Registry registry = open_registry();
  std::vector<LiveState> states;
  if (arguments.has("json")) {
    states = StateSurvey(std::chrono::seconds(1)).survey(registry, registry.live());
  } else {
    for (auto& run : registry.live()) states.push_back({std::move(run)});
  }
  for (const auto& live : states) {
    const supervisor::Record& run = live.record;
    list.push_back({{"name", run.name},
                    {"pid", run.pid},
                    {"project", run.project},
                    {"profiles", plan::json_texts(run.profiles)},
                    {"command", plan::json_texts(run.command)},
                    {"started", run.started},
                    {"state", live.state_name()},
                    {"ports", supervisor::ports_json(run.ports)},
                    {"granted", plan::granted_json(run.granted)}});
    rows.push_back({run.name, std::to_string(run.pid), run.started, sys::join(run.profiles, ","), run.project,
                    sys::shell_words(run.command).substr(0, 200)});
    for (const auto& change : run.granted)
      rows.push_back({"", "", change.time, change.revoked ? "revoked" : "granted", plan::text_of({change.grant})});
  }
  print_listing(arguments.has("json"), list, rows);
  return 0;
}

int exec_command(const Arguments& arguments) {
  Strings command(arguments.operands.begin() + 1, arguments.operands.end());
  if (command.front() == "--") command.erase(command.begin());
  if (command.empty()) throw sys::Error("usage: hutch exec NAME [--] COMMAND...");
  config::Policy any_agent;
  if (command.size() > 1 && command[1] == "acp") any_agent.process.acp_arguments = {"acp"};
  if (::isatty(STDOUT_FILENO) == 0 && planner::speaks_acp(any_agent, command)) {
    throw sys::Error(
        "`exec` can't filter ACP, so the agent could use the editor's files and terminals; use `hutch run`");
  }
  ipc::check_streams({0, 1, 2});
  check_not_suspended(arguments.operands[0]);
  const std::vector<int> inherited = ipc::pipes_named_in(command);
  const ipc::SpawnChannel spawner(
      std::move(ask<ipc::Attached>(arguments.operands[0], ipc::Attach{}).descriptors.at(0)));
  sys::EventLoop loop;
  supervisor::Foreground foreground(loop);
  foreground.may_set_clipboard = arguments.has("clipboard");
  foreground.start(spawner, {.arguments = command, .inherited = inherited});
  while (!foreground.has_finished()) loop.run_once();
  const ipc::Session& session = foreground.finish();
  for (const auto& note : foreground.notes) sys::tell(note);
  for (const auto& warning : session.warnings) sys::tell(warning);
  if (!session.start_error.empty()) sys::tell(session.start_error);
  return sys::shell_status(session.wait_status.value_or(0));
}

int logs_command(const Arguments& arguments) {
  const std::string& name = arguments.operands[0];
  plan::check_name(name);
  const supervisor::Registry registry = open_registry();
  const std::string path = registry.log_path(name);
  const sys::Fd older = sys::try_open(AT_FDCWD, path + ".1", O_RDONLY);
  sys::Fd current = sys::try_open(AT_FDCWD, path, O_RDONLY);
  if (!current) {
    throw sys::Error(
        sys::format("there is no log for {}; only a sandbox that was detached has one, until `hutch gc`", name));
  }
  if (older) copy_log(older.get());
  for (;;) {
    const bool is_live = registry.is_live(name);
    sys::Fd newest = sys::try_open(AT_FDCWD, path, O_RDONLY);
    copy_log(current.get());
    if (newest && sys::stat_of(newest.get()).st_ino != sys::stat_of(current.get()).st_ino) {
      current = std::move(newest);
    } else if (is_live && arguments.has("follow")) {
      std::this_thread::sleep_for(Milliseconds(50));
    } else {
      if (!is_live) supervisor::forget_ending(registry, name);
      return 0;
    }
  }
}

int stop_command(const Arguments& arguments) {
  const auto setting = arguments.get("grace");
  Milliseconds grace = std::chrono::seconds(5);
  if (setting) {
    grace = setting->value == "0" ? Milliseconds(0)
                                  : std::min<Milliseconds>(config::parse_duration(*setting), std::chrono::days(1));
  }
  auto answer = ask<ipc::Finished>(arguments.operands[0], ipc::Stop{static_cast<uint32_t>(grace.count())});
  const plan::Report& report = answer.as<ipc::Finished>()->report;
  for (const auto& line : report.warnings) sys::tell(line);
  for (const auto& line : supervisor::summarize(report, true)) sys::tell(line);
  return report.teardown.verified ? 0 : plan::status_refused;
}

}  // namespace hutch::cli
