#pragma once

#include "supervisor/mcp/server_sandbox.h"

namespace hutch::supervisor {

// The stdio servers of a run. Each has a socket inside, and gets its sandbox when that is first dialled.
class McpServers {
 public:
  // All of these must outlive it. `agents_view` is a mount namespace.
  McpServers(sys::EventLoop& loop, const plan::Plan& plan, config::Policy& policy, const config::Caller& caller,
             const sys::Fd& agents_view);

  // `root` is that of the agent's view.
  void listen(int root);
  // One that an editor has passed in.
  void add(plan::LocalServer planned);
  [[nodiscard]] Strings keys() const;

  // The grants name their server. Returns what to tell the user.
  Strings change(const plan::Grants& grants, bool revokes);
  void refuse(const plan::Grants& grants);

  // Ends them all. Returns what the user must hear of.
  plan::Report stop();

  std::function<void(plan::Request)> on_request;

 private:
  struct Server {
    plan::LocalServer planned;
    sys::Fd listener;
    sys::Watch watch;
    std::list<ServerSandbox> sandboxes;  // Only the last can be live.
  };

  ServerSandbox& sandbox_of(Server& server);
  void admit(Server& server);
  void pass_requests(const Server& server, ServerSandbox& sandbox) const;

  sys::EventLoop& loop_;
  const plan::Plan& plan_;
  config::Policy& policy_;
  const config::Caller& caller_;
  const sys::Fd& agents_view_;
  sys::Fd folder_;
  std::list<Server> servers_;
};

void add_servers_report(plan::Report servers, plan::Report& run);

}  // namespace hutch::supervisor
