#pragma once

#include "gateway/proxy/dialer.h"
#include "http/peer.h"

namespace hutch::gateway {

// One client connection whose requests are passed on, one at a time. Only what was parsed and
// written again reaches the server. A subclass decides where each request goes.
class Forwarder {
 public:
  Forwarder(Context& context, Socket client, Via via)
      : context_(context), socket_(std::move(client)), client_(socket_), logged_(context.connections, via) {}
  Forwarder(const Forwarder&) = delete;
  Forwarder& operator=(const Forwarder&) = delete;
  virtual ~Forwarder() = default;

  static Task<> serve(std::unique_ptr<Forwarder> self);

 protected:
  // Returns whether the connection can take another request.
  virtual Task<bool> handle(http::Parser<true>& request) = 0;

  // Keeps the server connection that is there, if it leads to the same place and is still open.
  Task<> connect(Destination destination, asio::ssl::context* trust);

  // Sends the request to `target` with its fields, less those for one hop, plus `extra_fields`.
  Task<bool> exchange(http::Parser<true>& request, std::string target, beast::fields extra_fields);

  static std::string host_field(const Destination& destination, uint16_t default_port) {
    const std::string text = rules::host_port_text(destination.host, destination.port);
    return destination.port == default_port ? text.substr(0, text.rfind(':')) : text;
  }

  struct Server {
    explicit Server(Dialed connection) : dialed(std::move(connection)), peer(dialed.socket) {}
    Dialed dialed;
    http::Peer peer;
    std::string place;
    bool was_used = false;
  };

  Context& context_;
  Socket socket_;
  http::Peer client_;
  LoggedConnection logged_;
  std::unique_ptr<Server> server_;
  bool answering_ = false;  // Too late for an error response.
  bool drops_cookies_ = false;

 private:
  Task<> serve_requests();
  Task<bool> pass_response(http::Parser<true>& request);
  Task<> pass_upgrade(const beast::response_header<>& answer);
  Task<> refuse(unsigned status, std::string why);
};

}  // namespace hutch::gateway
