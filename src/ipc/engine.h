#pragma once

#include <csignal>
#include <functional>

#include "ipc/channel.h"
#include "ipc/engine_messages.h"
#include "sys/process.h"

namespace hutch::ipc {

using EngineChannel = ChannelOf<EngineMessage>;

// One process of the engine, which takes one request. It has none of the caller's memory, secrets or terminal.
class Engine {
 public:
  // `directory` is where relative paths start; by default, where the caller is.
  explicit Engine(const sys::Path& hutch_executable = sys::Path(sys::own_executable()),
                  const std::string& directory = "");

  // One that starts only after `delay`, or when it is hurried. The caller must have one thread.
  static Engine after(Milliseconds delay);
  void hurry() const { process_.signal(SIGURG); }
  void kill() const { process_.signal(SIGKILL); }

  void send(const EngineMessage& message, const std::vector<int>& descriptors = {}) const {
    channel_.send(message, descriptors);
  }
  // Throws a Failure, and if the engine has died.
  [[nodiscard]] EngineMessage receive() const;

  // Passes what comes before the answer to `hear`.
  template <class Answer>
  Answer await(const std::function<void(const EngineMessage&)>& hear = {}) const {
    for (;;) {
      EngineMessage news = receive();
      if (auto* answer = std::get_if<Answer>(&news)) return std::move(*answer);
      if (!hear) throw sys::Error("the engine gave an answer that does not belong here");
      hear(news);
    }
  }

  template <class Answer = Outcome>
  Answer ask(const EngineMessage& request, const std::function<void(const EngineMessage&)>& hear = {}) const {
    send(request);
    return await<Answer>(hear);
  }

  // Readable when `receive` will not block.
  [[nodiscard]] int fd() const { return channel_.fd(); }
  // Closes the channel, and waits for the engine to finish what it is doing. Otherwise it is killed with this object.
  void finish();

 private:
  Engine(EngineChannel channel, sys::Child process) : channel_(std::move(channel)), process_(std::move(process)) {}

  EngineChannel channel_;
  sys::Child process_;
};

}  // namespace hutch::ipc
