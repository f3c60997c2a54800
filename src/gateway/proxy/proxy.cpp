#include "gateway/proxy/proxy.h"

#include <algorithm>
#include <boost/url/parse.hpp>

#include "gateway/git/offer.h"
#include "gateway/packages/registries.h"
#include "gateway/proxy/forwarder.h"
#include "gateway/proxy/tunnel.h"

namespace hutch::gateway {
namespace {

class ProxyConnection : public Forwarder {
 public:
  ProxyConnection(Context& context, Socket client, bool is_for_git)
      : Forwarder(context, std::move(client), Via::proxy), is_for_git_(is_for_git) {}

 private:
  Destination aim_at(std::string_view authority, uint16_t default_port) {
    const auto place = rules::split_host_port(authority);
    const auto host = place ? rules::canonical_host(place->host) : std::nullopt;
    const uint16_t port = place && place->port != 0 ? place->port : default_port;
    if (!host || port == 0) throw http::BadMessage(400, "the request's target is not a valid HOST:PORT");
    logged_.aim_at(*host, port);
    return {.host = *host, .port = port, .may_be_inside = true};
  }

  [[nodiscard]] bool is_lent(const Destination& destination) const {
    return std::ranges::any_of(context_.plan.lending.remotes, [&](const plan::GitRemote& remote) {
      return !remote.uses_ssh && remote.host == destination.host && remote.port == destination.port;
    });
  }

  Task<bool> handle(http::Parser<true>& request) override {
    return request.get().method() == beast::verb::connect ? tunnel(request) : fetch(request);
  }

  Task<bool> tunnel(http::Parser<true>& request) {
    const Destination destination = aim_at(request.get().target(), 0);
    // Any client can pose as git, and gets what git would.
    const bool is_git = is_for_git_ || std::string_view(request.get()[beast::field::user_agent]).starts_with("git/");
    if (is_git) co_await await_remote(context_, logged_, true);
    bool is_opened = context_.plan.intercepts(destination.host, destination.port) || (is_git && is_lent(destination));
    if (!is_opened) is_opened = co_await context_.registries->takes(destination.host, destination.port);
    std::optional<Dialed> dialed;
    if (!is_opened) dialed = co_await dial_unless_lent(context_, logged_, destination);
    if (!dialed) {
      answering_ = true;
      co_await client_.send("HTTP/1.1 200 Connection established\r\n\r\n");
      logged_->host.clear();  // It is logged from here on as what it has become.
      context_.start(
          context_.intercept(std::move(socket_), {destination.host, destination.port}, client_.take_buffered()));
      co_return false;
    }
    Dialed& server = *dialed;
    answering_ = true;
    const std::string answer = "HTTP/1.1 200 Connection established\r\n\r\n" + server.early_bytes;
    co_await client_.send(answer);
    const std::string tls_name = sys::Address::parse(destination.host) ? "" : destination.host;
    co_await run_tunnel(context_, logged_, socket_, server.socket, tls_name, client_.take_buffered());
    co_return false;
  }

  Task<bool> fetch(http::Parser<true>& request) {
    // Clients leave characters in paths and queries that a strict URL can't hold, so only the origin is parsed.
    const std::string whole(request.get().target());
    const size_t path_start = std::min(whole.find_first_of("/?", std::string_view("http://").size()), whole.size());
    const auto origin = boost::urls::parse_absolute_uri(std::string_view(whole).substr(0, path_start));
    if (!origin || origin->scheme_id() != boost::urls::scheme::http)
      throw http::BadMessage(400, "this is a proxy: use CONNECT, or an absolute http:// URL");
    const Destination destination = aim_at(std::string(origin->encoded_host_and_port()), 80);
    request.get().target((whole.substr(path_start).starts_with('/') ? "" : "/") + whole.substr(path_start));
    const bool is_registry = co_await context_.registries->takes(destination.host, destination.port);
    try {
      if (!is_registry) co_return co_await pass_on(request, destination, nullptr);
    } catch (const NowRegistry&) {
      disconnect();
    }
    const rules::HostPort place{destination.host, destination.port};
    const auto goes_on = co_await context_.registries->serve(*this, request, place);
    if (!goes_on) throw http::BadMessage(400, "that server speaks TLS; use CONNECT");
    co_return *goes_on;
  }

  bool is_for_git_;
};

}  // namespace

Task<> serve_proxy(Context& context, Socket client, bool is_for_git) {
  return Forwarder::serve(std::make_unique<ProxyConnection>(context, std::move(client), is_for_git));
}

}  // namespace hutch::gateway
