#include "supervisor/grants/requests.h"

#include <algorithm>

#include "sys/error.h"
#include "sys/format.h"

namespace hutch::supervisor {

Requests::Outcome Requests::add(plan::Request request) {
  if (was_refused(request.grants)) return Outcome::refused;
  const auto same =
      std::ranges::find_if(entries_, [&](const Entry& entry) { return entry.request.grants == request.grants; });
  if (same != entries_.end() && (request.is_offer || !same->request.is_offer)) {
    if (!request.is_offer) same->last_asked = Clock::now();
    return Outcome::waiting;
  }
  const auto offers =
      static_cast<size_t>(std::ranges::count_if(entries_, [](const Entry& entry) { return entry.request.is_offer; }));
  if (request.is_offer && offers == most_offers) return Outcome::too_many;
  if (!request.is_offer && entries_.size() - offers == most_waiting) {
    const auto oldest = std::ranges::min_element(
        entries_, {}, [](const Entry& entry) { return std::pair(entry.request.is_offer, entry.last_asked); });
    if (Clock::now() - oldest->last_asked < patience_) return Outcome::too_many;
    entries_.erase(oldest);
  }
  if (same != entries_.end()) entries_.erase(same);
  request.id = ++last_id_;
  on_new(entries_.emplace_back(Entry{std::move(request)}).request);
  on_change();
  return Outcome::waiting;
}

void Requests::settle(const std::function<bool(const plan::Grant&)>& is_granted) {
  for (auto& entry : entries_) std::erase_if(entry.request.grants, is_granted);
  entries_.remove_if([](const Entry& entry) { return entry.request.grants.empty(); });
  on_change();
}

void Requests::withdraw_offers(const std::function<bool(const plan::Grant&)>& is_void) {
  if (entries_.remove_if([&](const Entry& one) { return one.request.is_offer && is_void(one.request.grants[0]); }) > 0)
    on_change();
}

void Requests::reword(const std::function<void(plan::Request&)>& change) {
  for (auto& entry : entries_) change(entry.request);
}

bool Requests::asks_for(const plan::Grant& grant) const {
  return std::ranges::any_of(entries_,
                             [&](const Entry& entry) { return std::ranges::count(entry.request.grants, grant) > 0; });
}

plan::Grants Requests::grants_of(uint32_t id) const {
  for (const auto& entry : entries_) {
    if (entry.request.id == id) return entry.request.grants;
  }
  throw sys::Error(sys::format("no request {} is waiting; `hutch requests` lists them", id), ESRCH);
}

plan::Grants Requests::refuse(uint32_t id) {
  plan::Grants grants = grants_of(id);
  refused_.insert(grants);
  entries_.remove_if([&](const Entry& entry) { return was_refused(entry.request.grants); });
  on_change();
  return grants;
}

// Asking again with something added is asking again.
bool Requests::was_refused(const plan::Grants& grants) const {
  return std::ranges::any_of(refused_, [&](const plan::Grants& refused) {
    return std::ranges::all_of(refused,
                               [&](const plan::Grant& grant) { return std::ranges::count(grants, grant) > 0; });
  });
}

std::vector<plan::Request> Requests::waiting() const {
  std::vector<plan::Request> all;
  for (const auto& entry : entries_) all.push_back(entry.request);
  std::ranges::stable_partition(all, [](const plan::Request& request) { return !request.is_offer; });
  return all;
}

}  // namespace hutch::supervisor
