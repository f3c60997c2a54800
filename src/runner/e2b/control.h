#pragma once

#include "runner/e2b/peers.h"
#include "runner/e2b/snapshots.h"

namespace hutch::runner::e2b {

// E2B's own API, which makes, finds and ends sandboxes. It is for whoever has the token.
class Control {
 public:
  Control(Sandboxes& sandboxes, Peers& peers) : sandboxes_(sandboxes), snapshots_(sandboxes), peers_(peers) {}

  Reply answer(const Request& request);

 private:
  Reply create_somewhere(const Request& request);
  Reply create(const Fields& body);
  Reply answer_for(const AgentRecord& record, const std::string& route, const Request& request);
  Reply connect(const std::string& id, const Fields& body, bool must_be_paused);
  Reply change_network(const AgentRecord& record, const Fields& body);
  Reply fork(const AgentRecord& source, const Fields& body);
  Reply metrics(const AgentRecord& record, const Request& request);
  Reply answer_for_template(const Request& request);
  [[nodiscard]] bool owns(const Fields& question) const;
  [[nodiscard]] std::optional<Strings> profiles_of(const std::string& name) const;

  Sandboxes& sandboxes_;
  Snapshots snapshots_;
  Peers& peers_;
};

}  // namespace hutch::runner::e2b
