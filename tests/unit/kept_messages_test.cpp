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
           Failure(), Warning(),      Stop(),           spawn,          Started(),        NotStarted(), Exited(),
           Signal(),  Attached(),     Finished{report}, plan::Denial(), Done(),           Change{{{}}}, Refuse(),
           Changed(), Asked(),        Requests{{{}}},   SetSecret(),    OpenPort(),       Resume(),     Freeze(),
           Deposit(), plan::Egress(), plan::Traffic(),  FileCall(),     FileEntries{{{}}}}) {
    const std::string bytes = encode(message);
    shapes += sys::format("{}.{}:{} ", int{bytes[0]}, int{bytes[1]}, bytes.size());
  }
  EXPECT_EQ(shapes,
            "5.0:11 5.1:6 5.4:6 5.7:41 5.8:6 5.9:10 5.11:6 5.12:6 5.14:40 5.15:124 5.17:30 5.19:14 5.22:13 5.23:6 "
            "5.24:6 5.25:2 5.26:23 5.39:6 5.40:8 5.41:10 5.42:3 5.43:10 5.44:18 5.45:18 5.46:23 5.47:55 ");
}

}  // namespace
}  // namespace hutch::ipc
