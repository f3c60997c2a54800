#pragma once

#include "runner/e2b/control.h"

namespace hutch::runner::e2b {

// Everything of E2B's protocol on one port: its API, each sandbox's own, and the servers inside.
class Front {
 public:
  Front(Service& service, Agents& agents, const Roster& roster)
      : sandboxes_(service, agents), peers_(service, roster) {}

  // The runner's own routes stay as they are.
  http::Server::Options beside(const http::Server::Options& own);
  Control& control() { return control_; }

 private:
  // The sandbox and port that a request is for. The id is empty for a signed URL.
  struct Aim {
    std::string id;
    uint16_t port = envd_port;
  };

  [[nodiscard]] std::optional<Aim> aim_of(const Request& request) const;
  [[nodiscard]] bool has_api_key(const Request& request) const;
  std::optional<Reply> reach(const Aim& aim, const Request& request, http::Stream& connection);
  std::optional<Reply> answer_as_envd(const AgentRecord& record, const Request& request, http::Stream& connection);

  Sandboxes sandboxes_;
  Peers peers_;
  Control control_{sandboxes_, peers_};
};

}  // namespace hutch::runner::e2b
