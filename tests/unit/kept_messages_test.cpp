#include <gtest/gtest.h>

#include "ipc/messages.h"

namespace hutch::ipc {
namespace {

// A sandbox that `serve --keep-agents` kept was started by the release before. If this fails, add a new message.
TEST(KeptSandboxes, TheirMessagesKeepTheirEncoding) {
  const Spawn spawn{.arguments = {"a"}, .terminal = TerminalRequest{.streams = 7}};
  const plan::Report report{.denied = {{}}, .unenforced = {{}}, .granted = {{}}, .credentials = {{}}};
  std::string shapes;
  for (const Message& message : std::vector<Message>{
           Failure(), Warning(), Stop(), spawn, Started(), NotStarted(), Exited(), Signal(), Attached(), Finished{report},
           plan::Denial(), Done(), Change{{{}}}, Refuse(), Changed(), Asked(), Requests{{{}}}, SetSecret(), OpenPort(),
           Resume(), Freeze(), Deposit(), plan::Egress(), plan::Traffic(), FileCall(), FileEntries{{{}}}}) {
    const std::string bytes = encode(message);
    shapes += sys::format("{}.{}:{} ", int{bytes[0]}, int{bytes[1]}, bytes.size());
  }
  EXPECT_EQ(shapes, "SHAPES");
}

}  // namespace
}  // namespace hutch::ipc
