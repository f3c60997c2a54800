#include "runner/e2b/process_calls.h"

#include <csignal>

#include "http/base64.h"
#include "runner/e2b/guest_commands.h"

namespace hutch::runner::e2b {
namespace {

constexpr size_t most_processes = 1024;

std::vector<std::shared_ptr<RunningProcess>> running_in(const Inside& sandbox) {
  const std::scoped_lock lock(sandbox.activity->mutex);
  sandbox.activity->tidy();
  return {sandbox.activity->processes.begin(), sandbox.activity->processes.end()};
}

bool is_selected(const boost::json::object& details, const Fields& message) {
  const Fields selector = message.part("process");
  const auto* tag = details.if_contains("tag");
  return selector.has("tag") ? tag != nullptr && tag->as_string() == selector.text("tag")
                             : details.at("pid").to_number<int64_t>() == selector.number("pid", 0, UINT32_MAX);
}

std::shared_ptr<RunningProcess> selected(const Inside& sandbox, const Fields& message) {
  for (auto& process : running_in(sandbox)) {
    if (is_selected(process->details(), message) && !process->has_ended()) return process;
  }
  throw ApiError(404, "not_found", "no such process is running; list them");
}

// Of the latest such command, even if it has ended.
std::shared_ptr<CommandOutput> selected_output(const Inside& sandbox, const Fields& message) {
  const std::scoped_lock lock(sandbox.activity->mutex);
  std::shared_ptr<CommandOutput> found;
  const auto consider = [&](const boost::json::object& details, const std::shared_ptr<CommandOutput>& output) {
    if (is_selected(details, message) && (!found || found->has_ended())) found = output;
  };
  for (const auto& ending : sandbox.activity->endings) consider(ending.details, ending.output);
  for (const auto& process : sandbox.activity->processes) consider(process->details(), process->output());
  if (!found) throw ApiError(404, "not_found", "no such process is running, or has ended lately; list them");
  return found;
}

void follow_and_list(const Inside& sandbox, const std::shared_ptr<RunningProcess>& process) {
  process->follow();
  const std::scoped_lock lock(sandbox.activity->mutex);
  sandbox.activity->processes.push_back(process);
}

winsize size_in(const Fields& message) {
  const Fields size = message.part("pty").part("size");
  return {.ws_row = static_cast<uint16_t>(size.number("rows", 0, UINT16_MAX)),
          .ws_col = static_cast<uint16_t>(size.number("cols", 0, UINT16_MAX))};
}

void start(Keeper& keeper, const Inside& sandbox, Call& call) {
  const Fields message = call.message();
  const Fields config = message.part("process");
  GuestCommand command{config.texts("args"), call.user(), config.word("cwd"), config.pairs("envs")};
  command.arguments.insert(command.arguments.begin(), config.word("cmd"));
  ipc::Spawn request = spawn_for(sandbox.spec, command);
  if (message.has("pty")) request.terminal = {.streams = 7, .size = size_in(message)};
  if (running_in(sandbox).size() >= most_processes) {
    throw ApiError(429, "too_many",
                   sys::format("a sandbox runs at most {} commands at once; end some", most_processes));
  }

  boost::json::object details{{"config", message.object("process")}};
  if (message.has("tag")) details["tag"] = message.text("tag");
  if (const auto deadline = call.deadline())
    details["end_ms"] = unix_milliseconds() + 1 + std::chrono::ceil<Milliseconds>(*deadline - Clock::now()).count();
  const auto process = std::make_shared<RunningProcess>(keeper, *sandbox.agent, request, message.flag("stdin", true),
                                                        details, sandbox.activity->kept_bytes);
  CommandOutput::Reader reader(*process->output());
  follow_and_list(sandbox, process);
  reader.pass_to(call);
}

void send_input(RunningProcess& process, const Fields& input, Call& call) try {
  std::string text = input.text(input.has("pty") ? "pty" : "stdin");
  process.write(http::from_base64_url(std::move(text)), input.has("pty"), call);
} catch (const sys::Error&) {
  throw ApiError(400, "bad_request", "the input must be base64");
}

void stream_input(const Inside& sandbox, Call& call) {
  std::shared_ptr<RunningProcess> process;
  call.messages([&](const Fields& message) {
    if (message.has("start")) process = selected(sandbox, message.part("start"));
    if (!message.has("data")) return;
    if (!process) throw ApiError(400, "bad_request", "the first message must name the process");
    send_input(*process, message.part("data").part("input"), call);
  });
}

int signal_in(const boost::json::object& message) {
  const auto* signal = message.if_contains("signal");
  if (signal != nullptr && (*signal == "SIGNAL_SIGKILL" || *signal == SIGKILL)) return SIGKILL;
  if (signal != nullptr && (*signal == "SIGNAL_SIGTERM" || *signal == SIGTERM)) return SIGTERM;
  throw ApiError(400, "bad_request", "the signal must be SIGNAL_SIGTERM or SIGNAL_SIGKILL");
}

boost::json::object list(const Inside& sandbox) {
  boost::json::array processes;
  for (const auto& process : running_in(sandbox)) {
    boost::json::object details = process->details();
    details.erase("end_ms");
    if (!process->has_ended()) processes.push_back(std::move(details));
  }
  return {{"processes", processes}};
}

}  // namespace

std::shared_ptr<RunningProcess> start_unattended(Keeper& keeper, const Inside& sandbox, const ipc::Spawn& request,
                                                 const std::string& tag) {
  const boost::json::object config{{"cmd", request.arguments.at(0)},
                                   {"args", json_of(Strings(request.arguments.begin() + 1, request.arguments.end()))}};
  auto process = std::make_shared<RunningProcess>(keeper, *sandbox.agent, request, false,
                                                  boost::json::object{{"config", config}, {"tag", tag}},
                                                  sandbox.activity->kept_bytes);
  follow_and_list(sandbox, process);
  return process;
}

std::optional<Reply> answer_process_call(Keeper& keeper, const Inside& sandbox, const std::string& method, Call& call) {
  if (method == "Start") {
    start(keeper, sandbox, call);
    return call.finish();
  }
  if (method == "StreamInput") {
    stream_input(sandbox, call);
    return call.finish(boost::json::object());
  }
  if (!sys::is_one_of(method, {"List", "Connect", "SendInput", "SendSignal", "CloseStdin", "Update"}))
    throw ApiError(501, "not_served", "process.Process has no such call");
  const Fields message = call.message();
  if (method == "List") return call.finish(list(sandbox));
  if (method == "Connect") {
    const auto output = selected_output(sandbox, message);
    CommandOutput::Reader(*output).pass_to(call);
    return call.finish();
  }
  const auto process = selected(sandbox, message);
  if (method == "SendInput") send_input(*process, message.part("input"), call);
  if (method == "SendSignal") process->signal(signal_in(message.members()));
  if (method == "CloseStdin") process->close_input();
  if (method == "Update" && message.has("pty")) process->resize(size_in(message));
  return call.finish(boost::json::object());
}

}  // namespace hutch::runner::e2b
