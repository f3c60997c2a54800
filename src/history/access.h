#pragma once

#include "ipc/channel.h"
#include "plan/plan.h"

// A command can give its files any mode, and its containers any owner.
namespace hutch::history {

using OtherUsers = std::optional<plan::SubordinateIds>;

// Runs `body` so that it can read and write all of the caller's files, and those of `others`. Without
// those, it moves this process into a user namespace for good.
int with_full_access(const OtherUsers& others, const std::function<int()>& body);

// Such work in a process of its own, which has none of the supervisor's descriptors and hears no key.
class Job {
 public:
  // It returns what to tell the user. It may send and await more on the channel.
  using Work = std::function<Strings(const ipc::Channel& supervisor)>;

  Job(const plan::Plan& plan, const Work& work);

  // Readable when `answer` will not block.
  [[nodiscard]] int fd() const { return channel_.fd(); }
  void send(const ipc::Message& message) const { channel_.send(message); }
  // Throws what the work threw.
  [[nodiscard]] Strings answer() const;
  // Closes the channel, and waits for the work to end.
  void finish();

 private:
  ipc::Channel channel_;
  sys::Child process_;
};

}  // namespace hutch::history
