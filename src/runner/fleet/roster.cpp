#include "runner/fleet/roster.h"

#include "runner/api/fields.h"
#include "runner/fleet/buckets.h"

namespace hutch::runner {

void Roster::refresh(Broker& broker, const Member& self) {
  const Bucket bucket(broker, runner_bucket);
  bucket.put(self.name, {{"labels", json_of(self.labels)},
                         {"jobs", json_of(self.jobs)},
                         {"can_sandbox", self.can_sandbox},
                         {"room", self.room},
                         {"address", self.address},
                         {"fingerprint", self.fingerprint}});
  std::map<std::string, Member> members;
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
  }
  const std::scoped_lock lock(mutex_);
  for (auto& [name, member] : members) {
    if (members_.contains(name) && members_.at(name).revision == member.revision)
      member.heard = members_.at(name).heard;
  }
  members_ = std::move(members);
  refreshed_ = Clock::now();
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
