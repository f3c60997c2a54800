#pragma once

#include "mounts/protections.h"
#include "planner/live/widening.h"
#include "supervisor/grants/request_socket.h"
#include "supervisor/grants/requests.h"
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

  // Once the view is there. The command's pleas for checkpoints come the same way.
  void take_requests(const RequestSocket::Judge& checkpoints);
  void review_requests();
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
  Strings change_own(const plan::Grants& grants, bool revokes);
  Strings open_link(const plan::Grant& grant);
  uint16_t publish_for_link(uint16_t port, Strings& notes);
  std::string judge_link(const std::string& url);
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
  plan::Grants held_for_packages_;  // The gateway knows those connections by the rule that they lack.
  bool knows_registries_ = false;
};

}  // namespace hutch::supervisor
