#pragma once

#include <list>
#include <set>

#include "gateway/connection_log.h"
#include "http/asio.h"

namespace hutch::gateway {

// Holds the connections that no rule covers, while the supervisor asks the user.
class Questions {
 public:
  Questions(http::asio::io_context& io, const plan::NetworkPlan& plan, const ipc::GatewayChannel& supervisor,
            const ConnectionLog& connections)
      : io_(io), plan_(plan), supervisor_(supervisor), connections_(connections) {}

  [[nodiscard]] bool would_ask(const plan::Denial& denial) const;
  // Returns when the rules have changed, and the connection should be judged again. Otherwise throws Refused.
  http::Task<> hold(plan::Denial denial, Clock::time_point deadline);

  // Refuses all that are held, so that the report has them.
  void give_up();
  void hear_new_rules();
  void hear(const ipc::Declined& answer);

 private:
  struct Held {
    plan::Grant grant;
    http::asio::steady_timer timer;
    std::string refusal = "the user has not answered";  // Empty once the rules have changed.
  };

  http::asio::io_context& io_;
  const plan::NetworkPlan& plan_;
  const ipc::GatewayChannel& supervisor_;
  const ConnectionLog& connections_;
  std::list<Held> held_;
  std::set<plan::Grant> declined_;
};

}  // namespace hutch::gateway
