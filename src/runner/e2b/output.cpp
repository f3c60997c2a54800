#include "runner/e2b/output.h"

#include <sys/wait.h>

#include <cstring>

#include "http/base64.h"

namespace hutch::runner::e2b {
namespace {

constexpr size_t most_unread_bytes = size_t{256} * 1024;
// In base64, these hold 1 MiB for a command and 4 MiB for a sandbox.
constexpr size_t most_kept_bytes = size_t{1536} * 1024;
constexpr size_t most_kept_in_sandbox = 4 * most_kept_bytes;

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

CommandOutput::Reader::Reader(CommandOutput& output) : output_(output) {
  const std::scoped_lock lock(output.mutex_);
  if (std::exchange(output.has_dropped_, false))
    frames_ = output.data_frame(1, "hutch: earlier output was dropped, since no client was connected\n");
  for (const auto& frames : std::exchange(output.kept_, {})) frames_ += frames;
  *output.all_kept_ -= std::exchange(output.kept_bytes_, 0);
  output.readers_.push_back(this);
  output.changed_.notify_all();
}

CommandOutput::Reader::~Reader() {
  const std::scoped_lock lock(output_.mutex_);
  output_.readers_.remove(this);
  if (output_.readers_.empty()) output_.keep(sending_ + frames_);
  output_.changed_.notify_all();
}

void CommandOutput::Reader::pass_to(Call& call) {
  const boost::json::value keepalive = boost::json::parse(R"({"event": {"keepalive": {}}})");
  call.send_frames(frame_of({{"start", boost::json::object{{"pid", output_.pid_}}}}));
  for (bool is_last = false; !is_last;) {
    std::unique_lock lock(output_.mutex_);
    output_.changed_.wait_for(lock, Milliseconds(100), [this] { return !frames_.empty() || output_.has_ended_; });
    if (is_cut_off_) throw sandbox_is_paused();
    is_last = output_.has_ended_;
    sending_ = std::exchange(frames_, {});
    output_.changed_.notify_all();
    lock.unlock();
    call.wait_on(keepalive);
    if (!sending_.empty()) call.send_frames(std::exchange(sending_, {}));
  }
  const auto status = output_.wait_status();
  if (!status) throw sandbox_is_gone();
  call.send_frames(frame_of(end_event(*status)));
}

std::string CommandOutput::data_frame(size_t stream, std::string_view bytes) const {
  const char* name = is_terminal_ ? "pty" : stream == 0 ? "stdout" : "stderr";
  return frame_of({{"data", boost::json::object{{name, http::to_base64(bytes)}}}});
}

void CommandOutput::keep(const std::string& frames) {
  constexpr size_t small_piece = 8192;
  if (frames.empty()) return;
  if (kept_.empty() || kept_.back().size() + frames.size() > small_piece) kept_.emplace_back();
  kept_.back() += frames;
  kept_bytes_ += frames.size();
  *all_kept_ += frames.size();
  // Each command may keep its last few lines, whatever the others do.
  while (kept_bytes_ > (*all_kept_ > most_kept_in_sandbox ? small_piece : most_kept_bytes)) {
    kept_bytes_ -= kept_.front().size();
    *all_kept_ -= kept_.front().size();
    kept_.pop_front();
    has_dropped_ = true;
  }
}

void CommandOutput::await_reader(Milliseconds limit, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, stop, limit, [this] { return !readers_.empty(); });
}

void CommandOutput::publish(size_t stream, std::string_view bytes, const std::stop_token& stop,
                            const std::function<void()>& meanwhile) {
  constexpr size_t tail_bytes = 2048;
  const std::string frame = data_frame(stream, bytes);
  std::unique_lock lock(mutex_);
  const auto has_room = [this] {
    return std::ranges::all_of(readers_,
                               [](const Reader* reader) { return reader->frames_.size() < most_unread_bytes; });
  };
  while (!changed_.wait_for(lock, stop, Milliseconds(250), has_room) && !stop.stop_requested()) meanwhile();
  if (has_ended_) return;
  tail_ += bytes.substr(bytes.size() - std::min(bytes.size(), tail_bytes));
  tail_.erase(0, tail_.size() - std::min(tail_.size(), tail_bytes));
  if (readers_.empty()) keep(frame);
  for (Reader* reader : readers_) reader->frames_ += frame;
  changed_.notify_all();
}

void CommandOutput::end(std::optional<int> wait_status) {
  const std::scoped_lock lock(mutex_);
  if (!std::exchange(has_ended_, true)) wait_status_ = wait_status;
  changed_.notify_all();
}

void CommandOutput::cut_off_readers() {
  const std::scoped_lock lock(mutex_);
  for (Reader* reader : readers_) reader->is_cut_off_ = !has_ended_;
}

bool CommandOutput::has_ended() const {
  const std::scoped_lock lock(mutex_);
  return has_ended_;
}

std::optional<int> CommandOutput::wait_status() const {
  const std::scoped_lock lock(mutex_);
  return wait_status_;
}

std::string CommandOutput::tail() const {
  const std::scoped_lock lock(mutex_);
  return tail_;
}

}  // namespace hutch::runner::e2b
