#include <sys/eventfd.h>
#include <sys/ioctl.h>

#include <algorithm>

#include "client/state.h"
#include "ipc/streams.h"

namespace hutch {
namespace {

Process start_process(const Sandbox::State& sandbox, ipc::Spawn request, const Streams& streams) {
  std::array passed{streams.input, streams.output, streams.error};
  const sys::Fd null = std::ranges::min(passed) < 0 ? sys::open_file("/dev/null", O_RDWR) : sys::Fd();
  for (int& fd : passed) fd = fd < 0 ? null.get() : fd;
  ipc::check_streams(passed);
  // No other session can have this process's own terminal, so the command gets a new one in its place.
  const bool is_relayed = ::tcgetsid(passed[0]) == ::getsid(0) && ::tcgetpgrp(passed[0]) == ::getpgrp();
  if (is_relayed) {
    ipc::TerminalRequest& terminal = request.terminal.emplace();
    for (int i = 0; i < 3; ++i) terminal.streams |= ::tcgetsid(passed.at(i)) == ::getsid(0) ? 1 << i : 0;
    ::tcgetattr(passed[0], &terminal.modes.emplace());
    ::ioctl(passed[0], TIOCGWINSZ, &terminal.size);
  }
  request.takes_terminal = !is_relayed && ::isatty(passed[0]) != 0;
  auto process = std::make_unique<Process::State>(ipc::Session(sandbox.spawner, request, passed));
  ipc::Session& session = process->session;
  session.await_start();
  if (is_relayed && session.terminal) {
    process->relay =
        std::make_unique<client::TerminalRelay>(sandbox.executable, passed[0], session.terminal.get(), session.fd());
  }
  return Process(std::move(process));
}

Denial public_denial(const plan::Denial& denial) {
  return {.host = denial.host,
          .port = denial.port,
          .count = denial.count,
          .reason = denial.refusal.explained(),
          .fix = denial.refusal.fix};
}

Report public_report(const ipc::Finished& finished) {
  const plan::Report& from = finished.report;
  Report report{.name = from.name,
                .teardown_verified = from.teardown.verified,
                .timed_out = from.timed_out,
                .protected_changed = from.protected_changed,
                .warnings = from.warnings,
                .json = finished.json};
  for (const auto& denial : from.denied) report.denied.push_back(public_denial(denial));
  return report;
}

}  // namespace

Result client::collect(const ipc::SpawnChannel& spawner, const ipc::Spawn& request, const RunOptions& options,
                       const ipc::OutputSink& take) {
  auto captured = at_edge([&] {
    return ipc::capture(
        spawner, request,
        {.input = options.input, .deadline = options.deadline, .max_bytes = options.max_output, .take = take});
  });
  return {.exit = exit_of(captured.wait_status, std::move(captured.start_error), std::move(captured.warnings)),
          .output = std::move(captured.output),
          .errors = std::move(captured.errors),
          .timed_out = captured.timed_out,
          .truncated = captured.truncated};
}

ipc::Spawn client::request_for(const Command& command, bool contained) {
  if (command.arguments.empty())
    throw Error(ErrorCode::bad_argument, "the command is empty; give it at least a program");
  check_no_nul(command.arguments);
  check_no_nul(command.environment);
  check_no_nul({command.directory});
  for (const auto& variable : command.environment) {
    if (variable.find('=') == std::string::npos || variable.starts_with('='))
      throw Error(ErrorCode::bad_argument, "an environment entry must look like NAME=VALUE");
  }
  return {.arguments = command.arguments,
          .environment = command.environment,
          .directory = command.directory,
          .contained = contained};
}

plan::Grants client::grants_of(const Strings& options) {
  check_no_nul(options);
  plan::Grants grants;
  for (auto word = options.begin(); word != options.end(); ++word) {
    const size_t equals = word->find('=');
    const std::string flag = word->substr(0, equals);
    if (equals == std::string::npos && ++word == options.end())
      throw Error(ErrorCode::bad_argument, sys::printable(flag) + " needs a value");
    const auto grant =
        flag.starts_with("--") ? plan::Grant::of(flag.substr(2), word->substr(equals + 1)) : std::nullopt;
    if (!grant) {
      throw Error(ErrorCode::bad_argument, sys::printable(flag) +
                                               " can't change in a live sandbox; use --allow, --allow-address, "
                                               "--host-port, --publish, --ro, --rw or --unhide");
    }
    grants.push_back(*grant);
  }
  return grants;
}

void client::check_no_nul(const Strings& words) {
  for (const auto& word : words) {
    if (word.find('\0') != std::string::npos) {
      throw Error(ErrorCode::bad_argument,
                  sys::format("cannot pass '{}': it holds a NUL character", sys::printable(word.substr(0, 80))));
    }
  }
}

Sandbox::State::~State() {
  ::shutdown(channel.fd(), SHUT_WR);  // The supervisor takes it as a stop without grace.
  if (supervisor) supervisor.wait_for(std::chrono::minutes(1));
}

void Sandbox::State::resume() {
  awaited_nonce = sys::now_nanoseconds();
  channel.send(ipc::Resume{*awaited_nonce});
}

std::optional<ipc::ControlReceived> Sandbox::State::hear_supervisor() {
  auto news = client::at_edge([&] { return channel.receive(); });
  if (const auto* denial = news ? news->as<plan::Denial>() : nullptr) {
    constexpr size_t most_unread_denials = 1000;
    if (denials.size() < most_unread_denials) denials.push_back(public_denial(*denial));
    if (news_kept) ::eventfd_write(news_kept.get(), 1);
    return std::nullopt;
  }
  const auto* finished = news ? news->as<ipc::Finished>() : nullptr;
  if (!news || finished != nullptr) {
    report = finished != nullptr
                 ? public_report(*finished)
                 : Report{.name = facts.name,
                          .warnings = {"the sandbox's supervisor died, so the teardown was not verified"}};
    if (supervisor) supervisor.wait();
  } else if (news->as<ipc::NewRequest>() != nullptr) {
    was_asked = true;
    if (news_kept) ::eventfd_write(news_kept.get(), 1);
  } else if (const auto* traffic = news->as<plan::Traffic>()) {
    bytes_sent = traffic->sent;
    bytes_received = traffic->received;
  } else if (!awaited_nonce) {
    return news;
  } else if (const auto* echo = news->as<ipc::Resume>(); echo != nullptr && echo->nonce == awaited_nonce) {
    awaited_nonce.reset();
  }
  return std::nullopt;
}

ipc::ControlReceived Sandbox::State::call(const ipc::ControlMessage& message, const std::vector<int>& descriptors) {
  const std::scoped_lock lock(mutex);
  client::at_edge([&] { return channel.send(message, descriptors); });
  while (!report) {
    auto answer = hear_supervisor();
    if (const auto* failure = answer ? answer->as<ipc::Failure>() : nullptr) {
      throw Error(failure->code == ESRCH ? ErrorCode::not_found : ErrorCode::refused, failure->message, failure->code);
    }
    if (answer) return std::move(*answer);
  }
  throw Error(ErrorCode::sandbox_ended, "the sandbox has ended");
}

void Sandbox::State::hear_pending() {
  while (!report && channel.has_input()) hear_supervisor();
}

Sandbox::Sandbox(std::unique_ptr<State> state) : state_(std::move(state)) {}
Sandbox::Sandbox(Sandbox&&) noexcept = default;
Sandbox& Sandbox::operator=(Sandbox&&) noexcept = default;
Sandbox::~Sandbox() = default;

const std::string& Sandbox::name() const { return state_->facts.name; }
const std::string& Sandbox::project() const { return state_->facts.project; }

int Sandbox::fd() const { return state_->channel.fd(); }

Process Sandbox::exec(const Command& command, const Streams& streams) const {
  return client::at_edge([&] { return start_process(*state_, client::request_for(command), streams); });
}

Process Sandbox::exec_in_terminal(const Command& command, TerminalSize size) const {
  ipc::Spawn request = client::request_for(command);
  request.terminal = {.streams = 7, .size = {.ws_row = size.rows, .ws_col = size.columns}};
  return client::at_edge([&] { return start_process(*state_, request, {}); });
}

Result Sandbox::run(const Command& command, const RunOptions& options) const {
  return client::collect(state_->spawner, client::request_for(command, false), options);
}

Result Sandbox::probe(const Command& command, Milliseconds deadline) const {
  return client::collect(state_->spawner, client::request_for(command, true),
                         {.deadline = std::max(deadline, Milliseconds(1))});
}

Strings Sandbox::grant(const Strings& options) {
  return std::get<ipc::Changed>(state_->call(ipc::ChangeGrants{client::grants_of(options)}).message).notes;
}

Strings Sandbox::revoke(const Strings& options) {
  return std::get<ipc::Changed>(state_->call(ipc::ChangeGrants{client::grants_of(options), true}).message).notes;
}

std::vector<Request> Sandbox::requests() {
  const ipc::ControlMessage answer = state_->call(ipc::WaitingRequests{}).message;
  std::vector<Request> all;
  for (const auto& waiting : std::get<ipc::WaitingRequests>(answer).waiting) {
    Request& request = all.emplace_back(Request{.id = waiting.id, .reason = waiting.reason});
    for (const auto& grant : waiting.grants)
      request.options.insert(request.options.end(), {sys::format("--{}", grant.flag()), grant.value});
  }
  return all;
}

void Sandbox::refuse(uint32_t request) { state_->call(ipc::Refuse{request}); }

Explanation Sandbox::why(const std::string& subject) {
  client::check_no_nul({subject});
  const auto answer = std::get<plan::Explanation>(state_->call(ipc::Why{subject}).message);
  return {answer.reachable, answer.verdict, answer.rule, answer.source, answer.fix};
}

std::string Sandbox::checkpoint(const std::string& label) {
  return std::get<ipc::TakeCheckpoint>(state_->call(ipc::TakeCheckpoint{label}).message).label;
}

std::vector<Denial> Sandbox::take_denials() {
  const std::scoped_lock lock(state_->mutex);
  state_->hear_pending();
  return std::exchange(state_->denials, {});
}

bool Sandbox::has_ended() {
  const std::scoped_lock lock(state_->mutex);
  state_->hear_pending();
  return state_->report.has_value();
}

Report Sandbox::stop(Milliseconds grace) {
  const ipc::Stop request{static_cast<uint32_t>(std::clamp<long>(grace.count(), 0, UINT32_MAX))};
  client::at_edge([&] { return state_->channel.send(request); });
  const std::scoped_lock lock(state_->mutex);
  while (!state_->report) state_->hear_supervisor();
  return state_->report.value_or(Report{});
}

}  // namespace hutch
