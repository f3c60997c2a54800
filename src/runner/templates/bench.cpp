#include "runner/templates/bench.h"

#include <poll.h>

#include "runner/agents/own_files.h"
#include "runner/background.h"
#include "runner/templates/start.h"

namespace hutch::runner::templates {
namespace {

constexpr std::chrono::hours most_time_for_step{1};

// Through its own descriptor, the sandbox could open the file again for writing.
std::jthread feed_pipe(int file, sys::Fd pipe) {
  return std::jthread([file, pipe = std::move(pipe)](const std::stop_token& stop) mutable {
    log_failure_of([&] { sys::set_nonblocking(pipe.get()); });
    std::array<char, 65536> block;
    for (off_t offset = 0; !stop.stop_requested();) {
      pollfd room{.fd = pipe.get(), .events = POLLOUT, .revents = 0};
      if (sys::attempt(::poll, &room, 1, 20) == 0) continue;
      const ssize_t size = sys::attempt(::pread, file, block.data(), block.size(), offset);
      const ssize_t written = size > 0 ? sys::attempt(::write, pipe.get(), block.data(), size) : 0;
      if (written == 0 || (written == -1 && errno != EAGAIN)) break;
      offset += std::max<ssize_t>(written, 0);
    }
    pipe.reset();
  });
}

}  // namespace

Bench::Bench(Workshop& workshop, Build& build, const Source& source) : workshop_(workshop), build_(build) {
  const AgentSpec spec = create(source);
  try {
    inside_ = workshop.sandboxes.enter(workshop.sandboxes.find(spec.id));
  } catch (const std::exception&) {
    workshop.sandboxes.agents.remove(spec.id, Milliseconds(0));
    throw;
  }
}

Bench::~Bench() {
  log_failure_of([this] { remove(); });
}

AgentSpec Bench::create(const Source& source) {
  const size_t most_benches = std::max(4U, std::thread::hardware_concurrency());
  for (bool has_told = false;; rest(build_.stop_token(), Milliseconds(100))) {
    if (build_.has_ended() || workshop_.sandboxes.service.is_draining)
      throw ApiError(503, "shutting_down", "the runner is shutting down");
    const size_t place = ++workshop_.benches;
    turn_ = {nullptr, [this](void*) { --workshop_.benches; }};
    AgentSpec spec{.id = e2b::new_id(), .project = "/", .labels = {{"hutch.build", build_.id}}, .is_guest = true};
    spec.e2b[build_key] = build_.id;
    try {
      if (place <= most_benches && workshop_.sandboxes.agents.room() > 0)
        return workshop_.catalog.create(source, std::move(spec), most_time_for_step);
    } catch (const ApiError& error) {
      if (error.status != 429) throw;
    }
    turn_.reset();
    if (!std::exchange(has_told, true)) {
      build_.log(Build::Level::info, place > most_benches ? "waiting for the steps of other builds"
                                                          : "waiting for room under --max-agents");
    }
  }
}

std::string Bench::remove() {
  const boost::json::object removed = workshop_.sandboxes.agents.remove(inside_.spec.id, Milliseconds(0));
  const Fields report = Fields(removed).part("report");
  Strings hosts;
  for (const auto& denial : report.has("denied") ? report.members().at("denied").as_array() : boost::json::array()) {
    const Fields fields(denial.as_object());
    const int64_t port = fields.number("port", 443);
    const std::string host = fields.text("host") + (port == 443 || port == 80 ? "" : sys::format(":{}", port));
    if (!sys::contains(hosts, host)) hosts.push_back(host);
  }
  if (hosts.empty()) return "";
  return sys::format("hutch blocked {}; a build has only the network of --ceiling, so add it to network.allow there",
                     sys::listed(hosts));
}

void Bench::run_checked(const e2b::GuestCommand& command, const e2b::Sink& output, int input) {
  sys::Pipe pipe = input == -1 ? sys::Pipe() : sys::make_pipe();
  const std::jthread feeder = input == -1 ? std::jthread() : feed_pipe(input, std::move(pipe.write));
  std::string tail;
  const auto hear = [&](std::string_view more) {
    keep_tail(tail, more);
    output(more);
  };
  int status = 0;
  try {
    status = e2b::run_in_guest(inside_, command, hear, build_.stop_token(), pipe.read.get());
  } catch (const ApiError& error) {
    if (error.status != 502) throw;
    throw sys::Error("its sandbox was ended, or has passed the hour that a step may take, or --agent-disk");
  }
  if (status == 0) return;
  const std::string blocked = remove();
  throw sys::Error(sys::format("exit status {}{}{}{}{}", status, tail.empty() ? "" : "\n", sys::trim(tail),
                               blocked.empty() ? "" : "\n", blocked));
}

void Bench::run(const e2b::GuestCommand& command) {
  constexpr size_t most_line_bytes = 4096;
  std::string line;
  const auto flush = [&] {
    if (!line.empty()) build_.log_output(std::exchange(line, ""));
  };
  const std::shared_ptr<void> afterwards(nullptr, [&](void*) { flush(); });
  const auto split = [&](std::string_view more) {
    for (const char byte : more) {
      const bool ends_line = byte == '\n' || byte == '\r';
      if (!ends_line) line += byte;
      if (ends_line || line.size() == most_line_bytes) flush();
    }
  };
  run_checked(command, split, -1);
}

std::string Bench::ask(const e2b::GuestCommand& command, int input) {
  constexpr size_t most_bytes = size_t{128} * 1024;
  std::string answer;
  const auto keep = [&](std::string_view more) {
    if (answer.size() <= most_bytes) answer += more;
  };
  run_checked(command, keep, input);
  if (answer.size() > most_bytes) throw sys::Error(sys::format("its values are over {}", sys::size_text(most_bytes)));
  return sys::as_utf8(answer);
}

e2b::Snapshots::Record Bench::save(const StepCache::Key& key, const std::string& answer) {
  const Service& service = workshop_.sandboxes.service;
  Agents& agents = workshop_.sandboxes.agents;
  agents.suspend(inside_.spec.id, Milliseconds(0));
  const uint64_t bytes = measure_files(service, {own_files_of(service, inside_.spec.sandbox)}).at(0);
  return workshop_.snapshots.take(agents.record(inside_.spec.id), StepCache::options_for(key, bytes, answer));
}

}  // namespace hutch::runner::templates
