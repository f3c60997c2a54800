#include "runner/fleet/roster.h"

#include "runner/api/fields.h"
#include "runner/fleet/buckets.h"

namespace hutch::runner {
namespace {

constexpr std::chrono::seconds longest_between_refreshes{2};
constexpr std::chrono::minutes longest_remembered{2};

}  // namespace

std::string Roster::signature_of(const Member& member) const {
  const std::string claim = boost::json::serialize(json_of(Strings{member.name, member.address, member.fingerprint}));
  return token_ ? token_->derived("runner " + claim) : "";
}

void Roster::refresh(Broker& broker, const Member& self) {
  const Bucket bucket(broker, runner_bucket);
  bucket.put(self.name, {{"labels", json_of(self.labels)},
                         {"jobs", json_of(self.jobs)},
                         {"can_sandbox", self.can_sandbox},
                         {"room", self.room},
                         {"address", self.address},
                         {"fingerprint", self.fingerprint},
                         {"signature", signature_of(self)}});
  std::map<std::string, Member> members;
  std::set<std::string> distrusted;
  for (const auto& name : bucket.keys()) {
    const Bucket::Entry entry = name == self.name ? Bucket::Entry() : bucket.get(name);
    if (entry.value.empty()) continue;
    const Fields said(entry.value);
    Member& member = members[name] = {name, said.pairs("labels"), said.texts("jobs"), said.flag("can_sandbox")};
    member.room = said.number("room", 0);
    member.address = said.text("address");
    member.fingerprint = said.text("fingerprint");
    member.revision = entry.revision;
    member.heard = Clock::now();
    if (member.address.empty() || (token_ && is_same_secret(said.text("signature"), signature_of(member)))) continue;
    member.address.clear();
    if (!self.address.empty()) distrusted.insert(name);
  }
  const std::scoped_lock lock(mutex_);
  for (const auto& name : distrusted) {
    if (distrusted_.contains(name)) continue;
    sys::tell(
        sys::format("no request goes to the runner {}, since this runner's token has not signed its address; "
                    "give both the same --token-file and release",
                    sys::printable(name)));
  }
  distrusted_ = std::move(distrusted);
  // While the broker was away nobody could be heard, and entries may have expired. That time counts against nobody.
  const Clock::time_point now = Clock::now();
  const Clock::duration outage = std::max(now - refreshed_ - longest_between_refreshes, Clock::duration::zero());
  for (auto& [name, known] : members_) {
    known.heard += outage;
    const bool has_spoken = members.contains(name) && members.at(name).revision != known.revision;
    if (!has_spoken && (members.contains(name) || now - known.heard < longest_remembered)) members[name] = known;
  }
  members_ = std::move(members);
  refreshed_ = now;
}

std::vector<Member> Roster::heard_after(Clock::time_point time) const {
  std::vector<Member> found;
  for (const auto& [name, member] : members_) {
    if (member.heard > time) found.push_back(member);
  }
  return found;
}

std::vector<Member> Roster::heard_within(Milliseconds time) const {
  const std::scoped_lock lock(mutex_);
  return heard_after(Clock::now() - time);
}

std::vector<Member> Roster::last_known(Milliseconds time) const {
  const std::scoped_lock lock(mutex_);
  return heard_after(refreshed_ - time);
}

}  // namespace hutch::runner
