#pragma once

#include "ipc/channel.h"
#include "sys/event_loop.h"

namespace hutch::supervisor {

// Starts the gateway at the first packet, collects its denials, and ends it with the sandbox.
class GatewayHost {
 public:
  // Binds the published ports, so that one that is taken stops the launch.
  GatewayHost(sys::EventLoop& loop, const plan::NetworkPlan& network);

  void stand_by(std::vector<sys::Fd> listeners_inside, sys::Fd log, const ipc::Channel& init);

  // Lets the gateway finish its log, and adds what it reported. False if a process of it remains.
  bool stop(plan::Report& report);

  std::function<void(const plan::Denial&)> on_denial;
  std::function<void(const std::string&)> on_warning;

 private:
  void start(const ipc::Channel& init);
  bool hear_gateway();
  bool is_expected(const plan::Denial& denial);
  void record(plan::Denial denial);

  sys::EventLoop& loop_;
  const plan::NetworkPlan& network_;
  std::vector<sys::Fd> listeners_;
  sys::Fd log_;
  ipc::Channel channel_;
  sys::Child gateway_;
  sys::Child secret_fetcher_;
  std::vector<plan::Denial> denied_;
  std::map<size_t, uint64_t> quieted_;  // By index of quiet host.
  size_t unlisted_denials_ = 0;
  std::vector<sys::Watch> watches_;
};

}  // namespace hutch::supervisor
