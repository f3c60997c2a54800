#include "runner/fleet/fitness.h"

#include "runner/api/fields.h"

namespace hutch::runner {
namespace {

constexpr std::chrono::seconds between_trials{30};

void declare_unfit(Service& service, const std::string& why) {
  if (service.is_unfit.exchange(true)) return;
  sys::tell(sys::format("this runner leaves jobs to the others until it is mended: {}", why));
  service.store.append_eventually(
      {.type = "hutch.unfit", .data = boost::json::serialize(boost::json::object{{"reason", sys::as_utf8(why)}})});
}

}  // namespace

void Fitness::note_start() {
  refused_.clear();
  if (service_.is_unfit.exchange(false)) sys::tell("this runner takes jobs again");
}

void Fitness::test_sandbox() try {
  service_.host.create({.project = "/", .options = {"--project-mode=none"}}).stop();
  if (!std::exchange(can_sandbox_, true)) note_start();
} catch (const Error& error) {
  can_sandbox_ = false;
  next_trial_ = Clock::now() + std::chrono::seconds(5);
  declare_unfit(service_, error.what());
}

bool Fitness::note_refusal(const std::string& job, const std::string& why) {
  constexpr size_t most_remembered = 8;
  test_sandbox();
  if (refused_.size() == most_remembered) refused_.erase(refused_.begin());
  refused_[job] = why;
  next_look_ = Clock::now() + refused_.size() * Milliseconds(100);
  return can_sandbox_;
}

void Fitness::review(const Bucket& records) {
  if (!can_sandbox_ && Clock::now() > next_trial_) test_sandbox();
  if (service_.is_unfit || refused_.size() < 2) return;
  Strings reasons;
  for (const auto& [job, why] : refused_) {
    const Fields record(records.get(job).value);
    if (record.flag("has_started") && record.text("runner") != service_.name) reasons.push_back(why);
  }
  if (reasons.size() < 2) return;
  next_trial_ = Clock::now() + between_trials;
  declare_unfit(service_, "they have run jobs that it refused with: " + reasons.back());
}

bool Fitness::will_try(bool was_refused_by_others) {
  if (!service_.is_unfit) return true;
  next_look_ = Clock::now() + Milliseconds(500);
  if (was_refused_by_others) return true;
  if (Clock::now() < next_trial_) return false;
  next_trial_ = Clock::now() + between_trials;
  return true;
}

}  // namespace hutch::runner
