#pragma once

#include <functional>
#include <list>
#include <map>

#include "ipc/channel.h"
#include "sys/process.h"

namespace hutch::gateway {

// A connection that the rules refuse.
struct Refused : std::exception {
  explicit Refused(rules::Refusal why, bool expected = false) : refusal(std::move(why)), is_expected(expected) {}
  rules::Refusal refusal;
  bool is_expected;  // A profile knows it as its agent's background traffic.
};

// How a connection came in, and how it ended.
enum class Via : uint8_t { dns, proxy, direct, host_port, publish, relay, git, ssh_agent };
enum class ConnectionOutcome : uint8_t { ok, denied, failed, reset };

// Where connections are counted and logged, and denials reported.
class ConnectionLog {
 public:
  static constexpr size_t max_connections = 4096;

  // The command decides how many connections there are, so what one run adds to the log has a cap.
  ConnectionLog(const ipc::GatewayChannel& supervisor, sys::Fd log, uint64_t max_log_bytes = uint64_t{64} << 20)
      : supervisor_(supervisor), log_(std::move(log)), room_(max_log_bytes) {}

  struct Entry {
    Via via;
    std::string host;
    uint16_t port = 0;
    ConnectionOutcome outcome = ConnectionOutcome::ok;
    uint64_t sent = 0;  // By the sandbox.
    uint64_t received = 0;
    bool may_send_more = false;   // What the sandbox wrote may still be on its way out.
    bool needs_host_rule = true;  // Or else no revoke of a host closes it.
    Clock::time_point began = Clock::now();
    std::vector<sys::Address> addresses;  // Those that its host resolved to.
    uint16_t listening_port = 0;          // The host's, for a published port.
    std::function<void()> close;          // For a revoke.

    std::vector<plan::CredentialUse> credentials;
  };

  // One connection, which is logged when this goes away.
  class LoggedConnection {
   public:
    LoggedConnection(ConnectionLog& connections, Via via, std::string host = "", uint16_t port = 0);
    LoggedConnection(const LoggedConnection&) = delete;
    LoggedConnection& operator=(const LoggedConnection&) = delete;
    ~LoggedConnection();

    Entry* operator->() const { return &*entry_; }

    // False if too many are open.
    [[nodiscard]] bool has_room() const { return connections_.open_.size() <= max_connections; }
    static rules::Refusal no_room() { return {.reason = sys::format("over {} connections are open", max_connections)}; }

    // Logs what went before, if this connection has turned to another host.
    void aim_at(const std::string& host, uint16_t port) const;
    void deny(const rules::Refusal& refusal, bool is_expected = false) const;
    void count_use(const std::string& credential) const;

   private:
    ConnectionLog& connections_;
    std::list<Entry>::iterator entry_;
  };

  // True if a denial now would be a profile's background traffic.
  [[nodiscard]] bool is_quiet(const std::string& host, uint16_t port) const {
    return quiet_rule(host, port).has_value();
  }
  void close_where(const std::function<bool(const Entry&)>& is_unwanted);

  // The same refusal with --git-fetch as its fix, if that is the way by which git reaches one of `unlent`.
  [[nodiscard]] rules::Refusal offering_remote(const std::string& host, uint16_t port, bool by_proxy,
                                               rules::Refusal refusal) const;

  std::vector<plan::QuietHost> quiet;
  std::vector<plan::UnlentRemote> unlent;

  // Each text is passed on once.
  void warn(const std::string& text);
  void warn_of_shortage();
  // Warns of a failure that is the gateway's own: a shortage, or if `unhandled`, all but a peer's going away.
  void note_failure(const std::exception& error, bool unhandled = false);
  [[nodiscard]] bool is_sending() const;
  // Of the connections that are open, those that a rule for their host let through.
  [[nodiscard]] std::vector<rules::HostPort> open_tunnels() const;

  // The gateway must not end while a login is being renewed.
  void count_renewals(int change);
  [[nodiscard]] bool is_renewing() const { return renewals_ > 0; }

  void report_push(const plan::Pushed& push) const { supervisor_.send(push); }
  // Tells the supervisor the totals, if they have changed.
  void report_traffic();
  // Logs the connections that are still open, and reports the uses of credentials.
  void finish();

 private:
  [[nodiscard]] std::optional<size_t> quiet_rule(const std::string& host, uint16_t port) const;
  void log(const Entry& entry);
  void append_whole(const std::string& line);

  const ipc::GatewayChannel& supervisor_;
  sys::Fd log_;
  uint64_t room_;
  std::list<Entry> open_;
  Strings warned_;
  std::map<std::string, uint64_t> uses_;
  int renewals_ = 0;
  plan::Traffic logged_;
  plan::Traffic reported_;
  struct Quieted {
    uint64_t count = 0;
    Clock::time_point last_lookup;
    // A resolver tries a name in several ways, which are one attempt.
    [[nodiscard]] bool is_repeat(uint16_t port) const {
      return port == 0 && count > 0 && Clock::now() - last_lookup < Milliseconds(200);
    }
  };
  std::map<size_t, Quieted> quieted_;  // By index of quiet host.
};

using LoggedConnection = ConnectionLog::LoggedConnection;

}  // namespace hutch::gateway
