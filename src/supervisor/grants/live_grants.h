#pragma once

#include "mounts/protections.h"
#include "planner/live/widening.h"
#include "supervisor/grants/request_socket.h"
#include "supervisor/grants/requests.h"
#include "supervisor/grants/server_watch.h"
#include "supervisor/launch/gateway_host.h"
#include "supervisor/launch/sandbox.h"
#include "supervisor/mcp/servers.h"

namespace hutch::supervisor {

// Widens and narrows a live sandbox at the user's word, and keeps what waits for it.
class LiveGrants {
 public:
  // The run's own, which this changes.
  struct Parts {
    const config::Caller& caller;
    config::Policy& policy;
    const plan::Plan& launched;

    plan::Report& report;
    Sandbox& sandbox;
    GatewayHost& gateway;
    mounts::Protections& protections;
    McpServers& servers;
  };

  LiveGrants(sys::EventLoop& loop, Parts run);

  // Each change makes a new one.
  [[nodiscard]] const plan::Plan& plan() const { return *current_; }

  // Once the view is there. The pleas of an agent's hooks come the same way.
  void take_requests(const RequestSocket::Judge& hooks);
  void review_requests();
  // From here on, a server that starts inside is offered to the user, if the run asks.
  void watch_servers();
  [[nodiscard]] std::vector<plan::Request> waiting() const { return requests_.waiting(); }
  // For the user's messages alone. Nothing for one that is not about grants; throws to refuse.
  std::optional<ipc::ControlMessage> serve(const ipc::ControlMessage& message);
  // Both return what to tell the user.
  Strings change(const ipc::ChangeGrants& wanted);
  Strings grant_request(uint32_t id, bool saves) { return change({.grants = requests_.grants_of(id), .saves = saves}); }
  void refuse(uint32_t id);
  // Takes in an MCP server of the editor's, and returns what the agent gets in its place. Both are JSON.
  std::string pass_server(const std::string& written, Strings& warnings);

  std::function<void(const plan::Request&)> on_request;
  std::function<void(const std::vector<plan::Request>&)> on_waiting;
  std::function<void()> on_change;

 private:
  [[nodiscard]] std::vector<config::Setting> as_settings(const plan::Grants& grants) const;
  Strings change_own(plan::Grants grants, bool revokes);
  Strings open_link(const plan::Grant& grant);
  uint16_t publish_for_link(uint16_t port, Strings& notes);
  std::string judge_link(const std::string& url);
  [[nodiscard]] std::string describe_link(const std::string& url) const;
  [[nodiscard]] bool is_worth_offering(uint16_t port) const;
  void update_offers();
  // These three leave any grant but a published port as it is. The first gives what stands for it in the plan, if hutch
  // has chosen the host's port.
  [[nodiscard]] plan::Grant as_published(const plan::Grant& grant) const;
  plan::Grant choose_port(const plan::Grant& grant, Strings& notes);
  plan::Grant take_back_port(const plan::Grant& grant);
  void apply(planner::Widening& next, bool changes_network);
  void teach_git(plan::Plan& next, planner::LiveLending& lending) const;
  void note_covered(planner::Widening& next) const;
  void update_limits(Strings& notes) const;
  [[nodiscard]] bool has(const plan::Grant& grant) const;
  void hear_question(const plan::Denial& denial);
  std::optional<std::string> judge(const ipc::Plea& plea, bool is_new);
  void add_stores(plan::Plan& next, plan::ViewChange& change, ipc::Authority order) const;
  void find_registries();
  void offer_packages(plan::Denial& denial);
  [[nodiscard]] Strings cautions_for(const plan::Grants& grants) const;

  sys::EventLoop& loop_;
  Parts run_;
  std::unique_ptr<const plan::Plan> with_latest_view_;
  std::unique_ptr<const plan::Plan> with_latest_network_;
  const plan::Plan* current_ = &run_.launched;
  std::map<std::string, std::string> passed_servers_;
  Requests requests_;
  std::optional<RequestSocket> socket_;
  std::optional<ServerWatch> server_watch_;
  std::set<uint16_t> taken_back_;   // Ports inside, which are not offered again.
  plan::Grants held_for_packages_;  // The gateway knows those connections by the rule that they lack.
  bool knows_registries_ = false;
};

}  // namespace hutch::supervisor
