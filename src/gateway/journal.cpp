#include "gateway/journal.h"

#include <algorithm>

#include "protocol/json.h"
#include "sys/error.h"

namespace hutch::gateway {

Visit::Visit(Journal& journal, std::string via, std::string host, uint16_t port)
    : journal_(journal),
      entry_(
          journal.open_.insert(journal.open_.end(), {.via = std::move(via), .host = std::move(host), .port = port})) {}

Visit::~Visit() {
  journal_.log(*entry_);
  journal_.open_.erase(entry_);
}

void Visit::check_room() const {
  if (journal_.open_.size() > max_connections)
    throw Refused({.reason = "over " + std::to_string(max_connections) + " connections are open"});
}

void Visit::aim_at(const std::string& host, uint16_t port) const {
  if (entry_->host == host && entry_->port == port) return;
  journal_.log(*entry_);
  *entry_ = {.via = entry_->via, .host = host, .port = port};
}

void Visit::deny(const protocol::Refusal& refusal) const {
  entry_->outcome = "denied";
  journal_.supervisor_.send(
      protocol::Denial{.host = entry_->host, .port = entry_->port, .reason = refusal.reason, .fix = refusal.fix});
}

void Journal::warn(const std::string& text) {
  constexpr size_t most_warnings = 20;
  if (warned_.size() == most_warnings || sys::contains(warned_, text)) return;
  supervisor_.send(protocol::Warning{warned_.emplace_back(text)});
}

bool Journal::is_sending() const { return std::ranges::any_of(open_, &Entry::may_send_more); }

void Journal::log_open_connections() const {
  for (const auto& entry : open_) log(entry);
}

void Journal::log(const Entry& entry) const {
  if (!log_ || entry.host.empty()) return;
  const std::string line = protocol::json_line(
      {{"time", protocol::timestamp()},
       {"via", entry.via},
       {"host", protocol::json_text(entry.host)},
       {"port", entry.port == 0 ? boost::json::value() : boost::json::value(entry.port)},
       {"outcome", entry.outcome},
       {"bytes_sent", entry.sent},
       {"bytes_received", entry.received},
       {"duration_ms", std::chrono::duration_cast<Milliseconds>(Clock::now() - entry.began).count()}});
  sys::attempt(::write, log_.get(), line.data(), line.size());
}

}  // namespace hutch::gateway
