#pragma once

#include "runner/fleet/roster.h"
#include "runner/service.h"

namespace hutch::runner::e2b {

// A request that has it is answered where it arrives.
constexpr const char* forwarded_field = "hutch-forwarded";

// The fleet's other runners that speak this protocol. They all have the same token. Safe among threads.
class Peers {
 public:
  Peers(const Service& service, const Roster& roster) : service_(service), roster_(roster) {}

  // Those with the most room first. None for a request that another has passed on.
  [[nodiscard]] std::vector<Member> around(const Request& request) const;
  // The one that has what `question` names: a `sandbox`, a `snapshot`, or the sandbox of a `signed` URL.
  std::optional<Member> owner(const Request& request, const boost::json::object& question);

  // Has a create answered where there is room: by `here`, unless another runner has much more, or `here` throws a
  // 404, a 429 or a 503.
  [[nodiscard]] Reply place(const Request& request, uint64_t own_room, const std::function<Reply()>& here) const;

  // These throw a 502 if it can't be reached. The first is for a request whose body has been read.
  [[nodiscard]] Reply ask(const Member& member, Request request, Milliseconds limit = std::chrono::minutes(10)) const;
  static void forward(const Member& member, http::Stream& connection);

 private:
  const Service& service_;
  const Roster& roster_;
  std::mutex mutex_;
  std::map<std::string, std::pair<Member, Clock::time_point>> owners_;
};

}  // namespace hutch::runner::e2b
