#pragma once

#include <functional>
#include <list>
#include <set>

#include "plan/grant.h"
#include "sys/process.h"

namespace hutch::supervisor {

// What waits for the user's answer. A request outlasts the connections that raised it, so that a
// user who comes back late can still answer it.
class Requests {
 public:
  static constexpr size_t most_waiting = 8;
  static constexpr size_t most_offers = 4;  // Beside those.
  enum class Outcome : uint8_t { waiting, refused, too_many };

  // `patience` is how long an asker waits. After that, its request gives way to a new one if need be.
  explicit Requests(Milliseconds patience) : patience_(patience) {}

  // A repeat joins the request that is there, and changes nothing in it. An offer gives way to a request.
  Outcome add(plan::Request request);
  // Takes out of each request what has been granted, and drops those that are left empty.
  void settle(const std::function<bool(const plan::Grant&)>& is_granted);
  void withdraw_offers(const std::function<bool(const plan::Grant&)>& is_void);
  // For reasons that depend on the plan. It tells nobody, so `settle` must follow.
  void reword(const std::function<void(plan::Request&)>& change);
  // Returns what it was for. Both throw if there is no such request.
  plan::Grants refuse(uint32_t id);
  [[nodiscard]] plan::Grants grants_of(uint32_t id) const;

  [[nodiscard]] bool was_refused(const plan::Grants& grants) const;
  [[nodiscard]] bool asks_for(const plan::Grant& grant) const;
  // Offers come last.
  [[nodiscard]] std::vector<plan::Request> waiting() const;

  std::function<void(const plan::Request&)> on_new;
  std::function<void()> on_change;

 private:
  struct Entry {
    plan::Request request;
    Clock::time_point last_asked = Clock::now();
  };

  Milliseconds patience_;
  std::list<Entry> entries_;
  std::set<plan::Grants> refused_;
  uint32_t last_id_ = 0;
};

}  // namespace hutch::supervisor
