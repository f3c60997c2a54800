#pragma once

#include "runner/e2b/peers.h"
#include "runner/e2b/snapshots.h"
#include "runner/templates/routes.h"

namespace hutch::runner::e2b {

// E2B's own API, which makes, finds and ends sandboxes. It is for whoever has the token.
class Control {
 public:
  Control(Sandboxes& sandboxes, Peers& peers) : sandboxes_(sandboxes), snapshots_(sandboxes), peers_(peers) {}

  Reply answer(const Request& request);
  http::Server::Options with_uploads(const http::Server::Options& others) { return templates_.with_uploads(others); }

 private:
  Reply create(const Fields& body);
  Reply answer_for(const AgentRecord& record, const std::string& route, const Request& request);
  Reply connect(const std::string& id, const Fields& body, bool must_be_paused);
  Reply change_network(const AgentRecord& record, const Fields& body);
  Reply metrics(const AgentRecord& record, const Request& request);
  [[nodiscard]] bool owns(const Fields& question) const;

  Sandboxes& sandboxes_;
  Snapshots snapshots_;
  Peers& peers_;
  templates::Routes templates_{sandboxes_, snapshots_, peers_};
};

}  // namespace hutch::runner::e2b
