#include "runner/e2b/process.h"

#include <sys/ioctl.h>
#include <sys/wait.h>

#include <cstring>

#include "http/base64.h"
#include "runner/background.h"
#include "sys/event_loop.h"

namespace hutch::runner::e2b {
namespace {

constexpr size_t most_unread_bytes = size_t{256} * 1024;

std::string frame_of(const boost::json::object& event) {
  return envelope(boost::json::serialize(boost::json::object{{"event", event}}));
}

// In the words of Go, which E2B's own server is written in.
boost::json::object end_event(int status) {
  const bool has_exited = WIFEXITED(status);
  const char* signal = has_exited ? nullptr : ::sigdescr_np(WTERMSIG(status));
  const std::string text = has_exited ? sys::format("exit status {}", WEXITSTATUS(status))
                                      : "signal: " + sys::lowercase(signal != nullptr ? signal : "unknown");
  boost::json::object end{
      {"exitCode", has_exited ? WEXITSTATUS(status) : -1}, {"exited", has_exited}, {"status", text}};
  if (status != 0) end["error"] = text;
  return {{"end", end}};
}

}  // namespace

RunningProcess::Reader::Reader(RunningProcess& process) : process_(process) {
  const std::scoped_lock lock(process.mutex_);
  frames_ = frame_of({{"start", boost::json::object{{"pid", process.pid_}}}});
  process.readers_.push_back(this);
  process.changed_.notify_all();
}

RunningProcess::Reader::~Reader() {
  const std::scoped_lock lock(process_.mutex_);
  process_.readers_.remove(this);
  process_.changed_.notify_all();
}

void RunningProcess::Reader::pass_to(Call& call) {
  const boost::json::value keepalive = boost::json::parse(R"({"event": {"keepalive": {}}})");
  for (bool is_last = false; !is_last;) {
    std::unique_lock lock(process_.mutex_);
    process_.changed_.wait_for(lock, Milliseconds(100),
                               [this] { return !frames_.empty() || !process_.last_frame_.empty(); });
    is_last = !process_.last_frame_.empty();
    const std::string frames = std::exchange(frames_, {}) + process_.last_frame_;
    process_.changed_.notify_all();
    lock.unlock();
    call.wait_on(keepalive);
    if (!frames.empty()) call.send_frames(frames);
  }
}

RunningProcess::RunningProcess(Keeper& keeper, const Agent& agent, const ipc::Spawn& request, bool has_input,
                               boost::json::object details)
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
  auto [ours, other_end] = ipc::SessionChannel::pair();
  session_ = ipc::Session(std::move(ours));
  ipc::Session::start(agent.spawner(), request, {theirs[0].get(), theirs[1].get(), theirs[2].get()}, other_end.fd());
  other_end.close();
  session_.await_start();
  if (session_.pid == 0) throw ApiError(400, "bad_request", session_.start_error);
  details_["pid"] = pid_ = session_.pid;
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

RunningProcess::RunningProcess(Keeper& keeper, const std::string& key, Keeper::Kept kept)
    : details_(boost::json::parse(kept.text).as_object()),
      is_terminal_(::isatty(kept.descriptors.at(1).get()) != 0),
      awaits_reader_(true),
      pid_(details_.at("pid").to_number<int>()),
      session_(ipc::SessionChannel(std::move(kept.descriptors.at(0)))),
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
  const std::scoped_lock lock(mutex_);
  if (receipt_) receipt_->keep(boost::json::serialize(details_), descriptors);
}

void RunningProcess::follow() {
  thread_ = start_thread([this](const std::stop_token& stop, int stop_fd) {
    log_failure_of([&] { pump(stop, stop_fd); });
    const std::scoped_lock lock(mutex_);
    if (last_frame_.empty()) last_frame_ = frame_of(end_event(SIGKILL));
    receipt_.reset();
    changed_.notify_all();
    is_done_ = true;
  });
}

bool RunningProcess::has_ended() const {
  const std::scoped_lock lock(mutex_);
  return !last_frame_.empty();
}

void RunningProcess::check_time() {
  if (const auto* end = details_.if_contains("end_ms");
      end != nullptr && unix_milliseconds() >= end->to_number<int64_t>())
    signal(SIGKILL);
}

void RunningProcess::publish(const boost::json::object& event, const std::stop_token& stop) {
  const std::string frame = frame_of(event);
  std::unique_lock lock(mutex_);
  const auto has_room = [this] {
    return std::ranges::all_of(readers_,
                               [](const Reader* reader) { return reader->frames_.size() < most_unread_bytes; });
  };
  while (!changed_.wait_for(lock, stop, Milliseconds(250), has_room) && !stop.stop_requested()) check_time();
  if (!last_frame_.empty()) return;
  for (Reader* reader : readers_) reader->frames_ += frame;
  changed_.notify_all();
}

// Returns how much it read: 0 at the end, and -1 if there is nothing yet.
ssize_t RunningProcess::pass_on(size_t stream, const std::stop_token& stop) {
  std::array<char, 65536> block;
  const ssize_t size = sys::attempt(::read, outputs_.at(stream).get(), block.data(), block.size());
  if (size <= 0) return size == -1 && errno == EAGAIN ? -1 : 0;
  const char* name = is_terminal_ ? "pty" : stream == 0 ? "stdout" : "stderr";
  publish({{"data", boost::json::object{{name, http::to_base64({block.data(), static_cast<size_t>(size)})}}}}, stop);
  return size;
}

void RunningProcess::pump(const std::stop_token& stop, int stop_fd) {
  if (std::unique_lock lock(mutex_); awaits_reader_)
    changed_.wait_for(lock, stop, std::chrono::seconds(30), [this] { return !readers_.empty(); });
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
  {
    const std::scoped_lock lock(mutex_);
    last_frame_ = frame_of(end_event(session_.wait_status.value_or(SIGKILL)));
    changed_.notify_all();
  }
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
