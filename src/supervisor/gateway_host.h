#pragma once

#include "protocol/channel.h"
#include "sys/event_loop.h"

namespace hutch::supervisor {

// Starts the gateway at the first packet, collects its denials, and ends it with the sandbox.
class GatewayHost {
 public:
  // Binds the published ports, so that one that is taken stops the launch.
  GatewayHost(sys::EventLoop& loop, const protocol::NetworkPlan& network);

  void stand_by(std::vector<sys::Fd> listeners_inside, sys::Fd log, const protocol::Channel& init);

  // Lets the gateway finish its log, and adds what it reported. False if a process of it remains.
  bool stop(protocol::Report& report);

  std::function<void(const protocol::Denial&)> on_denial;
  std::function<void(const std::string&)> on_warning;

 private:
  void start(const protocol::Channel& init);
  bool hear_gateway();
  void record(const protocol::Denial& denial);

  sys::EventLoop& loop_;
  const protocol::NetworkPlan& network_;
  std::vector<sys::Fd> listeners_;
  sys::Fd log_;
  protocol::Channel channel_;
  sys::Child gateway_;
  sys::Child secret_keeper_;
  std::vector<protocol::Denial> denied_;
  size_t unlisted_denials_ = 0;
  std::vector<sys::Watch> watches_;
};

}  // namespace hutch::supervisor
