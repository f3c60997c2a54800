#include "runner/templates/start.h"

#include "runner/background.h"
#include "runner/e2b/interpreter.h"
#include "runner/e2b/process_calls.h"

namespace hutch::runner::templates {
namespace {

constexpr std::chrono::minutes most_wait_until_ready{5};

std::optional<uint32_t> number_between(std::string_view text, std::string_view before, std::string_view after) {
  if (!text.starts_with(before) || !text.substr(before.size()).ends_with(after)) return std::nullopt;
  return sys::parse_number<uint32_t>(text.substr(before.size(), text.size() - before.size() - after.size()));
}

// The SDKs' waitForPort asks `ss`, which E2B installs and most images lack.
std::string without_ss(const std::string& ready) {
  auto port = number_between(ready, "[ -n \"$(ss -Htuln sport = :", ")\" ]");
  if (!port) port = number_between(ready, "ss -tuln | grep :", "");
  if (!port) return ready;
  return sys::format("grep -qsE ':{:04X} 0+:0000 ' /proc/net/tcp /proc/net/tcp6 /proc/net/udp /proc/net/udp6", *port);
}

// What a Dockerfile has as its CMD only to keep a container alive.
bool does_nothing(const std::string& command) {
  std::string line = command;
  std::erase_if(line, [](char c) { return c == '\'' || c == '"'; });
  if (const size_t option = line.find("sh -c "); option != std::string::npos && line.find(' ') == option + 2)
    line.erase(0, option + 6);
  return sys::is_one_of(line, {"sleep infinity", "tail -f /dev/null"});
}

class Readiness {
 public:
  Readiness(e2b::Sandboxes& sandboxes, const e2b::Inside& sandbox, const Start& start, std::stop_token stop)
      : service_(sandboxes.service), sandbox_(sandbox), start_(start), stop_(std::move(stop)) {
    if (start.command.empty()) return;
    e2b::GuestCommand command = command_for(start.command);
    command.envs.merge(e2b::interpreter_variables(start.command, sandboxes.access_token(sandbox.spec)));
    process_ = e2b::start_unattended(service_.keeper, sandbox, e2b::spawn_for(sandbox.spec, command), "start");
  }

  void wait() {
    // The SDKs send 20 s with any Dockerfile's CMD, and E2B waits that long if there is no ready command.
    const auto seconds = start_.ready.empty() ? 20U : number_between(start_.ready, "sleep ", "");
    seconds ? wait_out(std::chrono::seconds(*seconds)) : poll();
    check();
  }

 private:
  [[nodiscard]] e2b::GuestCommand command_for(const std::string& line) const {
    e2b::GuestCommand command{.arguments = shell_arguments(line), .user = start_.user, .directory = start_.workdir};
    command.envs = Fields(sandbox_.spec.e2b).pairs("envs");
    command.envs.insert(start_.secrets.begin(), start_.secrets.end());
    return command;
  }

  [[nodiscard]] int start_status() const { return process_ ? process_->wait_status().value_or(0) : 0; }

  [[nodiscard]] bool is_hopeless() const {
    return stop_.stop_requested() || service_.is_draining || start_status() != 0 || Clock::now() >= deadline_;
  }

  void check() const {
    if (stop_.stop_requested() || service_.is_draining)
      throw ApiError(503, "shutting_down", "the runner is shutting down");
    if (start_status() == 0) return;
    throw ApiError(422, "not_ready",
                   sys::format("the template's start command ended with status {}: {}",
                               sys::shell_status(start_status()), sys::trim(process_->last_output())));
  }

  // No longer than anything runs that the time could help.
  void wait_out(std::chrono::seconds time) const {
    if (!process_ || does_nothing(start_.command)) return;
    for (const auto end = Clock::now() + time; Clock::now() < end; rest(stop_, Milliseconds(20))) {
      check();
      if (process_->wait_status() && sandbox_.agent->process_usage().processes <= processes_before_) return;
      if (Clock::now() >= deadline_) refuse_to_wait("");
    }
  }

  void poll() {
    std::stop_source giving_up;
    const std::jthread watcher([&](const std::stop_token& done) {
      while (!done.stop_requested() && !is_hopeless()) rest(done, Milliseconds(20));
      giving_up.request_stop();
    });
    const e2b::GuestCommand command = command_for(without_ss(start_.ready));
    std::string output;
    for (Milliseconds pause(10); !giving_up.stop_requested(); pause = std::min(pause * 3 / 2, Milliseconds(500))) {
      output.clear();
      const auto keep = [&](std::string_view more) { keep_tail(output, more); };
      if (e2b::run_in_guest(sandbox_, command, keep, giving_up.get_token()) == 0) return;
      check_probe_exists(output);
      rest(giving_up.get_token(), pause);
    }
    check();
    refuse_to_wait(output);
  }

  // The SDKs' waitForURL and waitForProcess need programs that E2B installs.
  void check_probe_exists(const std::string& output) const {
    for (const std::string program : {"curl", "pgrep"}) {
      if (start_.ready.starts_with(program + " ") && output.find(program + ": ") != std::string::npos &&
          output.find("not found") != std::string::npos) {
        throw ApiError(422, "not_ready",
                       sys::format("the ready command needs {}; install it in a step, or use waitForPort", program));
      }
    }
  }

  [[noreturn]] void refuse_to_wait(const std::string& output) const {
    throw ApiError(422, "not_ready",
                   sys::format("the template was not ready after {} minutes; its ready command said: {}\nIts start "
                               "command said: {}",
                               most_wait_until_ready.count(), sys::trim(output),
                               sys::trim(process_ ? process_->last_output() : "")));
  }

  Service& service_;
  const e2b::Inside& sandbox_;
  const Start& start_;
  std::stop_token stop_;
  Clock::time_point deadline_ = Clock::now() + most_wait_until_ready;
  uint64_t processes_before_ = sandbox_.agent->process_usage().processes;
  std::shared_ptr<e2b::RunningProcess> process_;
};

}  // namespace

Start Start::of(const boost::json::object& settings) {
  const Fields fields = Fields(settings).part("start");
  return {fields.text("command"), fields.text("ready"), fields.text("user"), fields.text("workdir"),
          fields.pairs("secrets")};
}

boost::json::object Start::stored() const {
  return {{"command", command}, {"ready", ready}, {"user", user}, {"workdir", workdir}, {"secrets", json_of(secrets)}};
}

Strings shell_arguments(const std::string& line) {
  return {"/bin/sh", "-c", R"([ -x /bin/bash ] && exec /bin/bash -l -c "$0"; exec /bin/sh -l -c "$0")", line};
}

void keep_tail(std::string& tail, std::string_view more) {
  constexpr size_t most_bytes = 2048;
  tail += more;
  tail.erase(0, tail.size() - std::min(tail.size(), most_bytes));
}

void start_and_wait(e2b::Sandboxes& sandboxes, const e2b::Inside& sandbox, const Start& start,
                    const std::stop_token& stop) {
  if (!start.is_empty()) Readiness(sandboxes, sandbox, start, stop).wait();
}

void start_guest(e2b::Sandboxes& sandboxes, const e2b::Inside& sandbox) {
  if (sandbox.spec.e2b.contains(build_key)) return;
  const bool is_untouched = sandbox.spec.e2b.contains(untouched_key);
  try {
    start_and_wait(sandboxes, sandbox, Start::of(sandbox.spec.e2b));
  } catch (const ApiError& error) {
    if (is_untouched || error.status >= 500) throw;
    sandbox.agent->note("hutch.not_ready", boost::json::object{{"reason", sys::as_utf8(error.what())}});
  }
  if (is_untouched) sandbox.agent->amend([](AgentSpec& spec) { spec.e2b.erase(untouched_key); });
}

}  // namespace hutch::runner::templates
