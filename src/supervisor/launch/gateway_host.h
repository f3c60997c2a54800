#pragma once

#include <list>

#include "ipc/channel.h"
#include "sys/event_loop.h"

namespace hutch::supervisor {

struct RunRequest;

// No LD_ variable, whose directories the command might write, and none of the caller's secrets.
Strings gateway_environment();

// `wanted` if the host has nothing on it, and else or for 0 another.
uint16_t free_host_port(uint16_t wanted);
// Tells the user where a port is published, if that was hutch's to choose.
std::string describe_choice(const plan::Published& asked, uint16_t chosen);

// Starts the gateway at the first packet, collects its denials, and ends it with the sandbox.
class GatewayHost {
 public:
  // Binds the published ports. One that is taken stops the launch if a flag names it, and otherwise gives way to
  // a free one, in the request's policy too. If the plan intercepts, it starts the gateway at once.
  GatewayHost(sys::EventLoop& loop, const plan::Plan& plan, RunRequest& request);

  const Strings& command;  // The run's.
  // If it differs from that plan: with the ports that were chosen, and with the run's authority in its stores of
  // certificates.
  std::optional<plan::Plan> launched_plan;
  std::map<plan::Published, uint16_t> moved_ports;  // What was asked for, and the host's port that it got.

  // Makes the socket of the ssh-agent inside, if a key is lent.
  void offer_agent(int root);

  // The last three must outlive this.
  void stand_by(std::vector<sys::Fd> listeners_inside, sys::Fd log, const ipc::InitChannel& init,
                const ipc::SpawnChannel& spawner, const sys::Fd& network_namespace);

  // The two halves of a change: the first binds the new listeners and may refuse, and the second
  // returns once the gateway goes by `next`.
  [[nodiscard]] std::vector<sys::Fd> prepare(const plan::NetworkPlan& next);
  void change_to(const plan::NetworkPlan& next, const std::vector<sys::Fd>& sockets);
  // Between those, for git's remotes or for registries. The first returns the stores with a new authority in each.
  [[nodiscard]] std::vector<plan::TrustStore> certify(const ipc::Authority& order);
  void lend_anew(const plan::NetworkPlan& next, const std::string& authorities);
  // Returns once the relay uses the secret in `file`, which this process never reads.
  void give_secret(const ipc::SetSecret& order, const sys::Fd& file);
  // Throws unless a port inside can only be the command's own server.
  void check_is_commands(uint16_t port) const;
  void decline(const ipc::Declined& answer) const { channel_.try_send(answer); }

  [[nodiscard]] bool has_user() const { return has_user_; }

  // Lets the gateway finish its log, and adds what it reported. False if a process of it remains.
  bool stop(plan::Report& report);

  std::function<void(const plan::Denial&)> on_denial;
  std::function<void(const plan::Denial&)> on_question;
  std::function<std::vector<plan::UnlentRemote>()> find_unlent;
  std::function<void(plan::Denial&)> improve_fix;  // For the report, once the run is over.
  std::function<void()> on_traffic;
  plan::Traffic traffic;
  bool has_died = false;
  std::function<void(const std::string&)> on_warning;

 private:
  void publish(const plan::Plan& plan, RunRequest& request);
  uint16_t publish_anywhere(plan::Listener listener);
  void spawn();
  sys::Fd start_broker(const plan::NetworkPlan& network);
  plan::Plan with_authority(plan::Plan plan);
  void wake();
  void start();
  void order_and_wait(const ipc::GatewayMessage& order, const std::vector<int>& descriptors);
  void close_network();
  bool hear_gateway();
  void note_push(plan::Pushed push);
  void record(const plan::Denial& denial);

  sys::EventLoop& loop_;
  plan::NetworkPlan network_;
  std::vector<sys::Fd> listeners_;
  sys::Fd log_;
  ipc::GatewayChannel channel_;
  sys::Child gateway_;
  std::list<sys::Child> brokers_;  // An earlier one finishes the errands that it has.
  std::vector<plan::TrustStore> certified_;
  sys::Fd agent_socket_;
  std::map<std::string, uint64_t> uses_;
  bool is_renewing_ = false;
  std::vector<plan::Denial> denied_;
  std::vector<plan::Pushed> pushed_;
  const ipc::InitChannel* init_ = nullptr;
  const ipc::SpawnChannel* spawner_ = nullptr;
  const sys::Fd* network_namespace_ = nullptr;
  bool has_user_;  // Or else a program owns the sandbox, and can lend nothing.
  bool was_woken_ = false;
  bool is_changing_ = false;
  size_t unlisted_denials_ = 0;
  std::vector<sys::Watch> watches_;
};

}  // namespace hutch::supervisor
