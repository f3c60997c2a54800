#pragma once

#include <list>

#include "ipc/plea.h"
#include "sys/event_loop.h"
#include "sys/fd.h"

namespace hutch::supervisor {

// Where `hutch request` asks from inside. Nothing that arrives here can do more than ask.
class RequestSocket {
 public:
  // Nothing while the answer is open. It may throw to refuse, and the asker then reads the reason.
  using Judge = std::function<std::optional<std::string>(const ipc::Plea& plea, bool is_new)>;

  // `root` is that of the sandbox's view.
  RequestSocket(sys::EventLoop& loop, int root, Milliseconds patience, Judge judge);

  // Answers those whose answer is no longer open.
  void review();

 private:
  struct Asker {
    sys::Fd socket;
    std::optional<ipc::Plea> plea;
    sys::Watch watch;
    sys::Watch timer;
  };
  using Handle = std::list<Asker>::iterator;

  void admit();
  void hear(Handle asker);
  void answer(Handle asker, std::string_view text);

  sys::EventLoop& loop_;
  Milliseconds patience_;
  Judge judge_;
  sys::Fd listener_;
  std::list<Asker> askers_;
  sys::Watch accepting_;
};

}  // namespace hutch::supervisor
