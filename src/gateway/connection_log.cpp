#include "gateway/connection_log.h"

#include <algorithm>
#include <boost/system/system_error.hpp>

#include "plan/json.h"
#include "sys/error.h"

namespace hutch::gateway {

LoggedConnection::LoggedConnection(ConnectionLog& connections, Via via, std::string host, uint16_t port)
    : connections_(connections),
      entry_(connections.open_.insert(connections.open_.end(), {.via = via, .host = std::move(host), .port = port})) {}

LoggedConnection::~LoggedConnection() {
  connections_.log(*entry_);
  connections_.open_.erase(entry_);
}

void LoggedConnection::aim_at(const std::string& host, uint16_t port) const {
  if (entry_->host == host && entry_->port == port) return;
  connections_.log(*entry_);
  *entry_ = {.via = entry_->via, .host = host, .port = port, .close = std::move(entry_->close)};
}

void LoggedConnection::count_use(const std::string& credential) const {
  auto& uses = entry_->credentials;
  const auto known = std::ranges::find(uses, credential, &plan::CredentialUse::name);
  ++(known != uses.end() ? *known : uses.emplace_back(credential)).count;
  // The first at once, in case the gateway is killed.
  if (++connections_.uses_[credential] == 1) connections_.supervisor_.send(plan::CredentialUse{credential, 1});
}

void LoggedConnection::deny(const rules::Refusal& refusal, bool is_expected) const {
  entry_->outcome = ConnectionOutcome::denied;
  const auto rule = connections_.quiet_rule(entry_->host, entry_->port);
  if (Quieted* used = rule ? &connections_.quieted_[*rule] : nullptr; used != nullptr && !used->is_repeat(entry_->port))
    *used = {used->count + 1, entry_->port == 0 ? Clock::now() : used->last_lookup};
  connections_.supervisor_.send(plan::Denial{
      .host = entry_->host,
      .port = entry_->port,
      .refusal = entry_->via == Via::dns ? connections_.offering_remote(entry_->host, 0, false, refusal) : refusal,
      .expected = is_expected || rule.has_value()});
}

rules::Refusal ConnectionLog::offering_remote(const std::string& host, uint16_t port, bool by_proxy,
                                              rules::Refusal refusal) const {
  const auto remote = std::ranges::find_if(unlent, [&](const plan::UnlentRemote& one) {
    return one.host == host && (port == 0 || one.port == port) && one.by_proxy == by_proxy;
  });
  if (remote == unlent.end() || refusal.missing != rules::Refusal::Missing::host) return refusal;
  return {.reason = "the project's remote is there",
          .fix = "--git-fetch",
          .missing = rules::Refusal::Missing::remote,
          .value = std::move(refusal.value)};
}

std::optional<size_t> ConnectionLog::quiet_rule(const std::string& host, uint16_t port) const {
  for (size_t i = 0; i < quiet.size(); ++i) {
    const auto& [rule, count] = quiet[i];
    const bool is_spent =
        count != 0 && quieted_.contains(i) && quieted_.at(i).count >= count && !quieted_.at(i).is_repeat(port);
    // A lookup names no port.
    if (rule.denies(host, port == 0 ? rule.port : port) && !is_spent) return i;
  }
  return std::nullopt;
}

void ConnectionLog::close_where(const std::function<bool(const Entry&)>& is_unwanted) {
  for (auto& entry : open_) {
    if (entry.close && is_unwanted(entry)) entry.close();
  }
}

void ConnectionLog::warn(const std::string& text) {
  constexpr size_t most_warnings = 20;
  if (warned_.size() == most_warnings || sys::contains(warned_, text)) return;
  supervisor_.send(ipc::Warning{warned_.emplace_back(text)});
}

void ConnectionLog::warn_of_shortage() {
  warn("the network gateway ran out of descriptors, and refused connections; raise `ulimit -Hn`");
}

void ConnectionLog::note_failure(const std::exception& error, bool unhandled) {
  const auto* ours = dynamic_cast<const sys::Error*>(&error);
  const auto* sockets = dynamic_cast<const boost::system::system_error*>(&error);
  const int code = ours != nullptr ? ours->code()
                   : sockets != nullptr && sockets->code().category() == boost::system::system_category()
                       ? sockets->code().value()
                       : 0;
  const bool peer_left =
      (sockets != nullptr && code == 0) || code == ECONNRESET || code == EPIPE || code == ENOTCONN || code == ECANCELED;
  if (code == EMFILE || code == ENFILE) {
    warn_of_shortage();
  } else if (unhandled && !peer_left) {
    warn(sys::format("the network gateway dropped a connection: {}", error.what()));
  }
}

bool ConnectionLog::is_sending() const { return std::ranges::any_of(open_, &Entry::may_send_more); }

std::vector<rules::HostPort> ConnectionLog::open_tunnels() const {
  std::vector<rules::HostPort> places;
  for (const auto& entry : open_) {
    if ((entry.via == Via::direct || entry.via == Via::proxy) && entry.received > 0)
      places.push_back({entry.host, entry.port});
  }
  return places;
}

void ConnectionLog::count_renewals(int change) {
  renewals_ += change;
  supervisor_.send(ipc::Renewing{is_renewing()});
}

void ConnectionLog::report_traffic() {
  plan::Traffic total = logged_;
  for (const auto& entry : open_) total = {total.sent + entry.sent, total.received + entry.received};
  if (total != reported_ && supervisor_.try_send(total)) reported_ = total;
}

void ConnectionLog::finish() {
  report_traffic();
  for (const auto& [name, count] : uses_) supervisor_.send(plan::CredentialUse{name, count});
  for (const auto& entry : open_) log(entry);
}

void ConnectionLog::log(const Entry& entry) {
  constexpr std::array via_names{"dns", "proxy", "direct", "host-port", "publish", "relay", "git", "ssh-agent"};
  constexpr std::array outcome_names{"ok", "denied", "failed", "reset"};
  logged_ = {logged_.sent + entry.sent, logged_.received + entry.received};
  if (!log_ || entry.host.empty()) return;
  boost::json::object fields{
      {"time", plan::timestamp()},
      {"via", via_names.at(static_cast<size_t>(entry.via))},
      {"host", plan::json_text(entry.host)},
      {"port", entry.port == 0 ? boost::json::value() : boost::json::value(entry.port)},
      {"outcome", outcome_names.at(static_cast<size_t>(entry.outcome))},
      {"bytes_sent", entry.sent},
      {"bytes_received", entry.received},
      {"duration_ms", std::chrono::duration_cast<Milliseconds>(Clock::now() - entry.began).count()}};
  if (!entry.credentials.empty()) fields["credentials"] = plan::credentials_json(entry.credentials);
  const std::string line = plan::json_line(fields);
  if (line.size() <= room_) {
    append_whole(line);
    return;
  }
  log_.reset();
  warn(
      "the network log reached its cap for one run, so later connections are not in it; the report still counts "
      "denials");
}

void ConnectionLog::append_whole(const std::string& line) {
  const ssize_t written = sys::attempt(::write, log_.get(), line.data(), line.size());
  if (written == static_cast<ssize_t>(line.size())) {
    room_ -= line.size();
    return;
  }
  const int cause = written == -1 ? errno : ENOSPC;
  if (written > 0) sys::attempt(::ftruncate, log_.get(), ::lseek(log_.get(), 0, SEEK_CUR) - written);
  warn(sys::format("lines are missing from the network log: {}; make room, or name another --net-log",
                   sys::describe_errno(cause)));
}

}  // namespace hutch::gateway
