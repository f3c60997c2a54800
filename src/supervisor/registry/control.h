#pragma once

#include <list>

#include "ipc/channel.h"
#include "sys/event_loop.h"

namespace hutch::supervisor {

// Serves `hutch exec`, `hutch stop` and the program that embeds this sandbox.
class ControlServer {
 public:
  using StopHandler = std::function<void(Milliseconds grace)>;

  ControlServer(sys::EventLoop& loop, sys::Fd listener, std::string name, const ipc::SpawnChannel& spawner,
                StopHandler stop);

  // The sandbox ends when this client goes away.
  void adopt_owner(ipc::ControlChannel owner, const ipc::Attached& greeting);
  void tell_owner(const ipc::ControlMessage& message) const;

  // Answers any other message, or throws to refuse it.
  std::function<std::optional<ipc::ControlReceived>(const ipc::ControlReceived&)> on_message;

  // Answers everyone who asked for a stop, and the owner.
  void announce(const plan::Report& report) const;

 private:
  struct Client {
    ipc::ControlChannel channel;
    bool is_owner = false;
    sys::Watch watch;
  };

  void add(ipc::ControlChannel channel, bool is_owner);
  void hear(std::list<Client>::iterator client);

  sys::EventLoop& loop_;
  sys::Fd listener_;
  std::string name_;
  const ipc::SpawnChannel& spawner_;
  StopHandler stop_;
  std::list<Client> clients_;
  sys::Watch accepting_;
};

}  // namespace hutch::supervisor
