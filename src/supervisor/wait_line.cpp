#include "supervisor/wait_line.h"

#include "sys/format.h"
#include "sys/text.h"

namespace hutch::supervisor {

namespace {

void write_to_terminal(std::string_view bytes) { sys::attempt(::write, STDERR_FILENO, bytes.data(), bytes.size()); }

}  // namespace

WaitLine::WaitLine(std::string title, bool quiet)
    : title_(std::move(title)),
      is_shown_(!quiet && !title_.empty() && ::isatty(STDERR_FILENO) != 0 &&
                sys::get_env("TERM").value_or("dumb") != "dumb") {}

WaitLine::~WaitLine() {
  if (is_drawn_) write_to_terminal("\033[K");
}

ipc::EngineMessage WaitLine::receive(const ipc::Engine& engine) {
  while (is_shown_) {
    draw();
    if (sys::wait_readable(engine.fd(), Milliseconds(250))) break;
  }
  return engine.receive();
}

ipc::Outcome WaitLine::await_outcome(const ipc::Engine& engine) {
  for (;;) {
    ipc::EngineMessage news = receive(engine);
    if (auto* outcome = std::get_if<ipc::Outcome>(&news)) return std::move(*outcome);
    const auto* remark = std::get_if<ipc::Remark>(&news);
    if (remark == nullptr) throw sys::Error("the engine gave an answer that does not belong here");
    progress_ = ", " + sys::printable(remark->text);
  }
}

void WaitLine::draw() {
  const auto seconds = std::chrono::duration_cast<std::chrono::seconds>(Clock::now() - began_).count();
  if (seconds == 0) return;
  // It doesn't wrap, and the cursor goes back to its start, so a line that the command has left open stays whole.
  write_to_terminal(sys::format("\0337\033[?7lhutch: {} ({} s{})\033[K\033[?7h\0338", title_, seconds, progress_));
  is_drawn_ = true;
}

}  // namespace hutch::supervisor
