#include "gateway/connection_log.h"

#include <gtest/gtest.h>
#include <sys/mman.h>

#include <boost/system/system_error.hpp>

#include "sys/files.h"
#include "sys/path.h"

namespace hutch::gateway {
namespace {

std::string next_warning(const ipc::GatewayChannel& supervisor) {
  return supervisor.has_input() ? supervisor.receive().value().as<ipc::Warning>()->text : "";
}

TEST(ConnectionLog, StopsAtItsCapWithWholeLinesAndOneWarning) {
  const auto [ours, theirs] = ipc::GatewayChannel::pair();
  const sys::Fd file(::memfd_create("log", 0));
  ConnectionLog log(theirs, sys::duplicate(file.get()), 1000);
  for (int i = 0; i < 50; ++i) const LoggedConnection one(log, Via::proxy, "a.example", 443);
  const std::string text = sys::read_file(sys::descriptor_path(file.get()));
  EXPECT_TRUE(text.size() > 800 && text.size() <= 1000 && text.ends_with("}\n")) << text;
  EXPECT_NE(next_warning(ours).find("cap"), std::string::npos);
  EXPECT_EQ(next_warning(ours), "");
}

TEST(ConnectionLog, AFaultOfOurOwnIsReportedAndAPeersLeavingIsNot) {
  const auto [ours, theirs] = ipc::GatewayChannel::pair();
  ConnectionLog log(theirs, {});
  log.note_failure(boost::system::system_error(ECONNRESET, boost::system::system_category()), true);
  EXPECT_EQ(next_warning(ours), "");
  log.note_failure(std::out_of_range("a slip"), true);
  EXPECT_NE(next_warning(ours).find("a slip"), std::string::npos);
}

}  // namespace
}  // namespace hutch::gateway
