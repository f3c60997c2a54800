#pragma once

#include "changes/repository/workbench.h"
#include "ipc/engine.h"

namespace hutch::changes {

// Whoever has sent the engine its request, and reads its answers.
class Asker {
 public:
  explicit Asker(const ipc::EngineChannel& channel) : channel_(channel) {}

  // Throws EPIPE if they have gone.
  void send(const ipc::EngineMessage& message) const {
    if (!channel_.send(message)) sys::fail("answer", EPIPE);
  }

  [[nodiscard]] char offer(const std::string& question, const std::string& keys) const {
    send(ipc::Offer{question, keys});
    auto answer = channel_.receive();
    const auto* chosen = answer ? answer->as<ipc::Chosen>() : nullptr;
    if (chosen == nullptr) sys::fail("hear the answer", EPIPE);
    return chosen->key;
  }

 private:
  const ipc::EngineChannel& channel_;
};

}  // namespace hutch::changes
