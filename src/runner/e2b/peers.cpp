#include "runner/e2b/peers.h"

#include "http/dial.h"
#include "rules/host_rules.h"
#include "runner/e2b/calls.h"

namespace hutch::runner::e2b {
namespace {

http::Upstream reach(const Member& member) {
  rules::HostPort place = rules::split_host_port(member.address).value_or(rules::HostPort());
  place.host = rules::without_brackets(place.host);
  const auto address = sys::Address::parse(place.host == "localhost" ? "127.0.0.1" : place.host);
  if (member.fingerprint.empty() && !(address && rules::scope_of(*address) == rules::AddressScope::loopback))
    throw sys::Error("it has no TLS, and the token must not travel in the clear");
  return {http::dial(place.host, place.port, std::chrono::seconds(2)), member.fingerprint};
}

ApiError unreachable(const Member& member, const std::exception& error) {
  return {502, "unreachable", sys::format("cannot reach the runner {}: {}", member.name, error.what())};
}

// No such template, no room, or shutting down.
bool is_worth_asking_another(unsigned status) { return status == 404 || status == 429 || status == 503; }

}  // namespace

std::vector<Member> Peers::around(const Request& request) const {
  if (request.fields.contains(forwarded_field)) return {};
  std::vector<Member> members = roster_.last_known(std::chrono::seconds(15));
  std::erase_if(members, [](const Member& member) { return member.address.empty(); });
  std::ranges::stable_sort(members, std::greater<>(), &Member::room);
  return members;
}

Reply Peers::place(const Request& request, uint64_t own_room, const std::function<Reply()>& here) const {
  std::vector<Member> others = around(request);
  const auto try_others = [&](uint64_t least_room) -> std::optional<Reply> {
    for (; !others.empty() && others[0].room >= least_room; others.erase(others.begin())) {
      try {
        Reply reply = ask(others[0], request);
        if (!is_worth_asking_another(reply.status)) return reply;
      } catch (const ApiError& error) {
        sys::tell(error.what());
      }
    }
    return std::nullopt;
  };
  // This spreads a burst without a hop for each.
  constexpr uint64_t tolerated_imbalance = 16;
  if (auto reply = try_others(own_room + tolerated_imbalance)) return *reply;
  try {
    return here();
  } catch (const ApiError& error) {
    if (!is_worth_asking_another(error.status)) throw;
    return try_others(0).value_or(rest_error(error));
  }
}

Reply Peers::ask(const Member& member, Request request, Milliseconds limit) const try {
  request.fields[forwarded_field] = "1";
  request.fields["x-api-key"] = service_.token.value().text();
  return service_.loop.fetch(reach(member), request, limit);
} catch (const std::exception& error) {
  throw unreachable(member, error);
}

void Peers::forward(const Member& member, http::Stream& connection) try {
  connection.forward(reach(member), {{forwarded_field, "1"}});
} catch (const sys::Error& error) {
  throw unreachable(member, error);
}

std::optional<Member> Peers::owner(const Request& request, const boost::json::object& question) {
  const std::vector<Member> members = around(request);
  if (members.empty()) return std::nullopt;
  const std::string text = boost::json::serialize(question);
  {
    const std::scoped_lock lock(mutex_);
    std::erase_if(owners_, [now = Clock::now()](const auto& entry) { return entry.second.second < now; });
    if (owners_.contains(text)) return owners_.at(text).first;
  }
  for (const auto& member : members) {
    try {
      const Request probe{.method = "POST", .target = "/hutch/owns", .fields = {{"host", "hutch"}}, .body = text};
      // Its answer may wait for its disk, and a client takes "no such sandbox" as final.
      if (ask(member, probe, std::chrono::seconds(10)).status != 204) continue;
      const std::scoped_lock lock(mutex_);
      owners_[text] = {member, Clock::now() + std::chrono::seconds(10)};
      return member;
    } catch (const ApiError&) {
      continue;  // What it has is as good as gone for now.
    }
  }
  return std::nullopt;
}

}  // namespace hutch::runner::e2b
