#pragma once

#include <openssl/ssl.h>

#include <boost/json.hpp>
#include <functional>
#include <memory>

#include "ipc/runner_options.h"

namespace hutch::runner {

struct NatsMessage {
  std::string subject;
  std::string reply;
  std::string data;
  int status = 0;  // Of a message from the server itself, such as 503 for "nobody listens".
};

// One connection to a NATS server, for one thread, which only asks and waits for the answers. It never reconnects:
// after any error its user makes a new one, and so always knows what may have been lost. It is hutch's own because the
// C client can't be linked statically from distributions' packages, and shares a TLS session between threads.
class Nats {
 public:
  using Headers = std::map<std::string, std::string>;

  explicit Nats(const ipc::BrokerOptions& options);

  NatsMessage request(const std::string& subject, std::string_view data, const Headers& headers = {});
  // Calls `each` with the answers until it returns false. `patience` is for each of them.
  void converse(const std::string& subject, std::string_view data, const Headers& headers, Milliseconds patience,
                const std::function<bool(NatsMessage&)>& each);
  // Throws if the connection is lost. An idle one needs this every few seconds.
  void check_connected();

  // What the server said of itself.
  [[nodiscard]] const boost::json::object& info() const { return info_; }

 private:
  void connect(const std::string& url, const ipc::BrokerOptions& options);
  void start_tls(const std::string& host, const ipc::BrokerOptions& options);
  void send(std::string_view bytes);
  void fill(Milliseconds patience);
  std::string read_line(Milliseconds patience);
  // Nothing for a PONG.
  std::optional<NatsMessage> next(Milliseconds patience);

  sys::Fd socket_;
  std::unique_ptr<SSL, void (*)(SSL*)> tls_{nullptr, ::SSL_free};
  std::string input_;
  boost::json::object info_;
  std::string inbox_;
  uint64_t requests_ = 0;
  Clock::time_point last_heard_;
};

}  // namespace hutch::runner
