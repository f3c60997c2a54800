#include "gateway/questions.h"

namespace hutch::gateway {

bool Questions::would_ask(const plan::Denial& denial) const {
  constexpr size_t most_held = 256;
  const auto grant = plan::Grant::against(denial.refusal);
  return plan_.asks() && grant && !declined_.contains(*grant) && held_.size() < most_held &&
         !connections_.is_quiet(denial.host, denial.port);
}

http::Task<> Questions::hold(plan::Denial denial, Clock::time_point deadline) {
  rules::Refusal& refusal = denial.refusal;
  const plan::Grant grant = plan::Grant::against(refusal).value_or(plan::Grant{});
  std::string why = declined_.contains(grant) ? "the user said no" : "";
  if (would_ask(denial)) {
    const auto held = held_.insert(held_.end(), {grant, http::asio::steady_timer(io_, deadline)});
    supervisor_.send(ipc::Question{denial});
    http::ErrorCode ignored;
    co_await held->timer.async_wait(http::into(ignored));
    why = held->refusal;
    held_.erase(held);
    if (why.empty()) co_return;
  }
  if (!why.empty()) refusal.reason = refusal.reason.empty() ? why : refusal.reason + ", and " + why;
  throw Refused(refusal);
}

void Questions::give_up() {
  for (auto& held : held_) held.timer.cancel();
}

void Questions::hear_new_rules() {
  for (auto& held : held_) {
    held.refusal.clear();
    held.timer.cancel();
  }
}

void Questions::hear(const ipc::Declined& answer) {
  if (answer.by_user) declined_.insert(answer.grant);
  for (auto& held : held_) {
    if (held.grant != answer.grant) continue;
    held.refusal = answer.by_user ? "the user said no" : "too many requests wait for the user";
    held.timer.cancel();
  }
}

}  // namespace hutch::gateway
