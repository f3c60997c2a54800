#pragma once

#include "gateway/credentials/scrubbing.h"
#include "gateway/proxy/upstream.h"

namespace hutch::gateway {

// One client connection whose requests are passed on, one at a time. Only what was parsed and
// written again reaches the server. Whoever handles a request decides where it goes.
class Forwarder {
 public:
  using Request = http::Parser<true>;
  using Response = http::Parser<false>;

  Forwarder(Context& context, Socket client, Via via)
      : context_(context), socket_(std::move(client)), client_(socket_), logged_(context.connections, via) {}
  Forwarder(const Forwarder&) = delete;
  Forwarder& operator=(const Forwarder&) = delete;
  virtual ~Forwarder() = default;

  static Task<> serve(std::unique_ptr<Forwarder> self);

  // Keeps the server connection that is there, if it leads to the same place and is still open.
  Task<> connect(Destination destination, asio::ssl::context* trust);
  void disconnect() { server_.reset(); }

  // Sends the request to `target` with its fields, less those for one hop, plus `extra_fields`, and reads the
  // header of the response. A request that was read whole stays whole, and can be sent again.
  Task<std::unique_ptr<Response>> ask(Request& request, std::string target, beast::fields extra_fields);

  // These answer the client, and return whether the connection can take another request.
  // After `withhold`, `overhear` gets each piece of the body before the client does.
  Task<bool> pass_response(Request& request, Response& response, std::function<void(std::string_view)> overhear = {});
  Task<bool> exchange(Request& request, std::string target, beast::fields extra_fields);
  Task<bool> reply(Request& request, UpstreamAnswer answer) {
    return reply(request, std::move(answer), beast::fields());
  }
  Task<bool> reply(Request& request, UpstreamAnswer answer, beast::fields more_fields);
  // For a response on a connection of the caller's, which is gone afterwards unless it can take another request.
  Task<bool> pass_response_from(std::unique_ptr<UpstreamClient>& server, Request& request, Response& response);
  // Connects, and exchanges a request whose target is a path as it is. Without `trust`, in plain HTTP.
  Task<bool> pass_on(Request& request, Destination destination, asio::ssl::context* trust);

  // These add to the request's body, and return all that it has.
  Task<std::string_view> read_more(Request& request);
  Task<std::string_view> read_whole(Request& request, size_t most_bytes);
  static void replace_body(Request& request, std::string_view body);

  // Until the next request: these must not come back. It takes from the request what would disguise them.
  void withhold(Request& request, const Strings& secrets);

  [[nodiscard]] const LoggedConnection& logged() const { return logged_; }

 protected:
  // Before the first request. False if there will be none.
  virtual Task<bool> greet() { co_return true; }
  // Returns whether the connection can take another request.
  virtual Task<bool> handle(Request& request) = 0;

  Context& context_;
  Socket socket_;
  http::Peer client_;
  LoggedConnection logged_;
  std::unique_ptr<UpstreamClient> server_;
  bool answering_ = false;  // Too late for an error response.
  bool drops_cookies_ = false;

 private:
  Task<> serve_requests();
  Task<> invite_body(Request& request);
  [[nodiscard]] beast::response_header<> answer_like(const beast::response_header<>& original) const;
  Task<> pass_upgrade(const beast::response_header<>& answer);
  Task<> refuse(unsigned status, std::string why);

  std::optional<Scrubber> scrubber_;
};

}  // namespace hutch::gateway
