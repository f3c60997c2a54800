#pragma once

#include "gateway/proxy/dialer.h"

namespace hutch::gateway {

// A connection to a server that is spoken to in HTTP.
struct UpstreamClient {
  explicit UpstreamClient(Dialed connection) : dialed(std::move(connection)), peer(dialed.socket) {}

  // Without `trust`, in plain HTTP.
  static Task<std::unique_ptr<UpstreamClient>> open(Context& context, const LoggedConnection& logged,
                                                    Destination destination, asio::ssl::context* trust);

  Dialed dialed;
  http::Peer peer;
  std::string place;
  bool was_used = false;
};

// A whole response.
struct UpstreamAnswer {
  unsigned status = 200;
  std::string body;
  std::string content_type = "application/json";
};

// A request of the gateway's own.
struct UpstreamCall {
  rules::HostPort place;
  std::string target;
  beast::verb method = beast::verb::post;
  beast::fields fields;
  std::string body;
};

constexpr size_t max_answer_bytes = size_t{16} << 20;

std::string host_field(const std::string& host, uint16_t port, uint16_t default_port);

// On a connection of its own, under the rules for an intercepted host, and within 30 s.
Task<UpstreamAnswer> fetch(Context& context, const LoggedConnection& logged, asio::ssl::context& trust,
                           UpstreamCall call);

}  // namespace hutch::gateway
