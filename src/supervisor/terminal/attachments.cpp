#include "supervisor/terminal/attachments.h"

#include "supervisor/terminal/front.h"
#include "sys/format.h"

namespace hutch::supervisor {

std::string describe_release(ipc::Released::Why why, const std::string& name) {
  using enum ipc::Released::Why;
  const std::string_view what = why == taken     ? "is now attached to another terminal"
                                : why == stalled ? "runs on without this terminal, which stopped taking output"
                                                 : "runs on";
  return sys::format("{} {}; to return: hutch attach {}", name, what, sys::shell_word(name));
}

Attachments::Attachments(sys::EventLoop& loop, Terminal& terminal, Detaching ways, pid_t front)
    : loop_(loop), terminal_(terminal), ways_(std::move(ways)), front_(front) {
  terminal_.on_text = ways_.on_text;
  terminal_.permit_leaving(ways_.key, [this](Why why) { let_go(why); });
}

void Attachments::show_to(const ipc::ShowTerminal& wanted, sys::Fd stream, ipc::ViewerChannel viewer) {
  let_go(Why::taken);
  viewer_ = std::move(viewer);
  viewer_watch_ = loop_.on(viewer_.fd(), [this] { hear_viewer(); });
  terminal_.show_to(std::move(stream), wanted);
  ways_.on_change(true);
}

void Attachments::hear_viewer() {
  auto news = viewer_.receive();
  if (const auto* resized = news ? news->as<ipc::ShowTerminal>() : nullptr) {
    terminal_.resize(resized->size);
  } else {
    let_go(Why::detached);
  }
}

void Attachments::let_go(Why why) {
  has_ended_ = why == Why::ended;
  if (!has_left_caller() && !has_ended_) leave_caller(why);
  if (!viewer_) return;
  viewer_watch_.reset();
  ipc::Released released = terminal_.withdraw();
  released.why = why;
  if (viewer_.try_send(released)) {
    for (const auto& text : std::exchange(unheard_, {})) viewer_.try_send(ipc::Warning{text});
  }
  if (has_ended_) return;
  viewer_.close();
  ways_.on_change(false);
}

void Attachments::leave_caller(Why why) {
  const uint8_t streams = terminal_.request().streams;
  terminal_.leave_caller(sys::format("hutch: {}\n", describe_release(why, ways_.name)));
  for (const int fd : {0, 1, 2}) {
    if (((streams >> fd) & 1) != 0) sys::point_at_null(fd);
  }
  ways_.on_change(false);  // First, since the caller's next command may ask.
  dismiss_front(std::exchange(front_, 0));
}

void Attachments::say(const std::string& text) {
  constexpr size_t most_unheard = 100;
  if (has_ended_) {
    if (viewer_) viewer_.try_send(ipc::Warning{text});
  } else if (!terminal_.say(text) && unheard_.size() < most_unheard) {
    unheard_.push_back(text);
  }
}

}  // namespace hutch::supervisor
