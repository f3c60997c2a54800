#include "runner/e2b/process.h"

#include <sys/ioctl.h>

#include "runner/background.h"
#include "sys/event_loop.h"

namespace hutch::runner::e2b {
namespace {

// A session of these leaves its last message in the channel, where there is none if init has died.
std::optional<ipc::SessionReceived> last_message_of(const ipc::Session& session) {
  return ipc::SessionChannel(sys::duplicate(session.fd())).peek();
}

}  // namespace

ipc::Session start_session(const Agent& agent, const ipc::Spawn& request, const std::array<int, 3>& streams) {
  auto [ours, theirs] = ipc::SessionChannel::pair();
  ipc::Session session(std::move(ours));
  ipc::Session::start(agent.spawner(), request, streams, theirs.fd());
  theirs.close();
  session.await_start();
  if (session.pid != 0) return session;
  if (!last_message_of(session)) throw sandbox_is_gone();
  if (session.start_error.starts_with(ipc::unknown_user)) throw ApiError(401, "unauthorized", session.start_error);
  throw ApiError(400, "bad_request", session.start_error);
}

std::optional<int> own_status_of(const ipc::Session& session) {
  auto last = last_message_of(session);
  const auto* exited = last ? last->as<ipc::Exited>() : nullptr;
  return exited != nullptr && !exited->was_stopping ? std::optional(exited->wait_status) : std::nullopt;
}

RunningProcess::RunningProcess(Keeper& keeper, const Agent& agent, const ipc::Spawn& request, bool has_input,
                               boost::json::object details, CommandOutput::KeptBytes all_kept)
    : details_(std::move(details)), is_terminal_(request.terminal.has_value()) {
  std::array<sys::Fd, 3> theirs;
  const auto connect = [&](size_t stream, sys::Fd& ours) {
    sys::Pipe pipe = sys::make_pipe();
    ours = std::move(stream == 0 ? pipe.write : pipe.read);
    theirs.at(stream) = std::move(stream == 0 ? pipe.read : pipe.write);
  };
  if (!is_terminal_ && has_input) connect(0, input_);
  for (size_t i = 0; i < 2 && !is_terminal_; ++i) connect(i + 1, outputs_.at(i));
  for (auto& stream : theirs) {
    if (!stream) stream = sys::open_file("/dev/null", O_RDWR);
  }
  session_ = start_session(agent, request, {theirs[0].get(), theirs[1].get(), theirs[2].get()});
  details_["pid"] = pid_ = session_.pid;
  output_ = std::make_shared<CommandOutput>(pid_, is_terminal_, std::move(all_kept));
  if (is_terminal_) {
    outputs_[0] = std::move(session_.terminal);
    input_ = sys::duplicate(outputs_[0].get());
  }
  for (const int fd : {input_.get(), outputs_[0].get(), outputs_[1].get()}) {
    if (fd >= 0) sys::set_nonblocking(fd);
  }
  receipt_.emplace(keeper, agent.key_of(sys::format("process/{}", pid_)));
  deposit();
}

RunningProcess::RunningProcess(Keeper& keeper, const std::string& key, Keeper::Kept kept,
                               CommandOutput::KeptBytes all_kept)
    : details_(boost::json::parse(kept.text).as_object()),
      is_terminal_(::isatty(kept.descriptors.at(1).get()) != 0),
      awaits_reader_(true),
      pid_(details_.at("pid").to_number<int>()),
      session_(ipc::SessionChannel(std::move(kept.descriptors.at(0)))),
      output_(std::make_shared<CommandOutput>(pid_, is_terminal_, std::move(all_kept))),
      receipt_(std::in_place, keeper, key) {
  session_.pid = pid_;
  kept.descriptors.resize(4);
  outputs_[0] = std::move(kept.descriptors[1]);
  if (!is_terminal_) outputs_[1] = std::move(kept.descriptors[2]);
  input_ = std::move(kept.descriptors[is_terminal_ ? 2 : 3]);
  deposit();
}

void RunningProcess::deposit() {
  std::vector descriptors{session_.fd(), outputs_[0].get(), outputs_[1].get(), input_.get()};
  std::erase(descriptors, -1);
  const std::scoped_lock lock(receipt_mutex_);
  if (receipt_) receipt_->keep(boost::json::serialize(details_), descriptors);
}

void RunningProcess::follow() {
  thread_ = start_thread([this](const std::stop_token& stop, int stop_fd) {
    log_failure_of([&] { pump(stop, stop_fd); });
    output_->end(std::nullopt);
    const std::scoped_lock lock(receipt_mutex_);
    receipt_.reset();
    is_done_ = true;
  });
}

std::optional<int> RunningProcess::wait_status() const {
  return has_ended() ? std::optional(output_->wait_status().value_or(SIGKILL)) : std::nullopt;
}

void RunningProcess::check_time() {
  if (const auto* end = details_.if_contains("end_ms");
      end != nullptr && unix_milliseconds() >= end->to_number<int64_t>())
    signal(SIGKILL);
}

// Returns how much it read: 0 at the end, and -1 if there is nothing yet.
ssize_t RunningProcess::pass_on(size_t stream, const std::stop_token& stop) {
  std::array<char, 65536> block;
  const ssize_t size = sys::attempt(::read, outputs_.at(stream).get(), block.data(), block.size());
  if (size <= 0) return size == -1 && errno == EAGAIN ? -1 : 0;
  output_->publish(stream, {block.data(), static_cast<size_t>(size)}, stop, [this] { check_time(); });
  return size;
}

void RunningProcess::pump(const std::stop_token& stop, int stop_fd) {
  if (awaits_reader_) output_->await_reader(std::chrono::seconds(30), stop);
  sys::EventLoop loop;
  std::array<sys::Watch, 2> watches;
  size_t open = 0;
  for (; open < (is_terminal_ ? 1 : 2); ++open) {
    watches.at(open) = loop.on(outputs_.at(open).get(), [&, stream = open] {
      if (pass_on(stream, stop) != 0) return;
      --open;
      watches.at(stream).reset();
    });
  }
  sys::Watch news = loop.on(session_.fd(), [this] { session_.advance(); });
  const sys::Watch stopped = loop.on(stop_fd, [] {});
  sys::Watch timer;
  if (const auto* end = details_.if_contains("end_ms")) {
    timer = loop.after(Milliseconds(std::max<int64_t>(end->to_number<int64_t>() - unix_milliseconds(), 0)),
                       [this] { signal(SIGKILL); });
  }
  while (!session_.finished() && !stop.stop_requested()) loop.run_once();
  news.reset();
  for (size_t i = 0; i < (is_terminal_ ? 1 : 2); ++i) {
    // A child that it left may write for ever.
    for (int blocks = 0; blocks < 32 && pass_on(i, stop) > 0;) ++blocks;
  }
  output_->end(session_.finished() ? own_status_of(session_) : std::nullopt);
  // Such a child would be killed by a closed pipe.
  while (open > 0 && !stop.stop_requested()) loop.run_once();
}

void RunningProcess::write(std::string_view bytes, bool to_terminal, Call& call) {
  std::unique_lock lock(input_mutex_, std::defer_lock);
  while (!lock.try_lock_until(std::chrono::system_clock::now() + Milliseconds(100))) call.wait_on({});
  if (to_terminal != is_terminal_) {
    throw ApiError(412, "bad_request",
                   is_terminal_ ? "the process has a terminal; send to its pty"
                                : "the process has no terminal; send to its stdin");
  }
  if (!input_) throw ApiError(412, "bad_request", "the process's stdin is closed; start it with stdin: true");
  while (!bytes.empty()) {
    const ssize_t size = sys::attempt(::write, input_.get(), bytes.data(), bytes.size());
    if ((size == -1 && errno != EAGAIN) || (size == -1 && has_ended()))
      throw ApiError(412, "bad_request", "the process has closed its input");
    bytes.remove_prefix(std::max<ssize_t>(size, 0));
    if (size != -1) continue;
    pollfd room{.fd = input_.get(), .events = POLLOUT, .revents = 0};
    sys::attempt(::poll, &room, 1, 100);
    call.wait_on({});
  }
}

void RunningProcess::close_input() {
  if (is_terminal_) throw ApiError(412, "bad_request", "a terminal's input can't be closed; send it Ctrl-D");
  const std::scoped_lock lock(input_mutex_);
  const sys::Fd closing = std::move(input_);
  deposit();
}

void RunningProcess::resize(const winsize& size) {
  if (::ioctl(outputs_[0].get(), TIOCSWINSZ, &size) != 0)
    throw ApiError(412, "bad_request", "the process has no terminal");
}

}  // namespace hutch::runner::e2b
