#include "gateway/proxy/outer_proxy.h"

#include <algorithm>
#include <boost/asio/read.hpp>
#include <boost/asio/write.hpp>
#include <boost/url/parse.hpp>

#include "http/base64.h"
#include "sys/error.h"
#include "sys/process.h"

namespace hutch::gateway {
namespace {

using namespace std::string_literals;

struct TlsBridge {
  explicit TlsBridge(Socket connection) : outer(std::move(connection)), inner(outer.get_executor()) {}

  Socket outer;
  Socket inner;
  http::Peer proxy{outer};
  http::Peer local{inner};
  uint64_t bytes = 0;
};

Task<> run_bridge(std::unique_ptr<TlsBridge> bridge) {
  Task<> out = bridge->local.pour_into(bridge->proxy, bridge->bytes);
  Task<> back = bridge->proxy.pour_into(bridge->local, bridge->bytes);
  co_await http::run_both(bridge->inner, bridge->outer, std::move(out), std::move(back));
}

Task<std::string> socks_exchange(Socket& socket, std::string request, size_t answer_bytes) {
  co_await asio::async_write(socket, asio::buffer(request), asio::use_awaitable);
  std::string answer(answer_bytes, '\0');
  co_await asio::async_read(socket, asio::buffer(answer), asio::use_awaitable);
  co_return answer;
}

std::string with_length(std::string_view text) { return static_cast<char>(text.size()) + std::string(text); }

std::string socks_request(const std::string& host, uint16_t port) {
  std::string place = "\3" + with_length(host);
  if (const auto address = sys::Address::parse(host)) {
    place = (address->is_v4() ? "\1" : "\4") +
            std::string(address->bytes.begin() + (address->is_v4() ? 12 : 0), address->bytes.end());
  }
  return "\5\1\0"s.append(place).append({static_cast<char>(port >> 8), static_cast<char>(port)});
}

// RFC 1928, and RFC 1929 for the password.
Task<> open_socks_tunnel(Socket& socket, const OuterProxy& proxy, const std::string& host, uint16_t port) {
  const std::string greeting = proxy.user.empty() ? "\5\1\0"s : "\5\2\0\2"s;
  std::string answer = co_await socks_exchange(socket, greeting, 2);
  const std::string login = "\1"s.append(with_length(proxy.user)).append(with_length(proxy.password));
  if (answer[1] == 2) answer = co_await socks_exchange(socket, login, 2);
  if (answer[1] != 0)
    throw sys::Error("the host's SOCKS proxy refused the login; check the user and password in its URL");
  answer = co_await socks_exchange(socket, socks_request(host, port), 5);
  if (answer[1] != 0) {
    throw sys::Error(sys::format("the host's SOCKS proxy refused {} with code {}", rules::host_port_text(host, port),
                                 int{answer[1]}));
  }
  // The rest of the address that it bound, of which one byte has been read, and the port.
  const size_t rest = answer[3] == 1 ? 3 : answer[3] == 4 ? 15 : static_cast<unsigned char>(answer[4]);
  co_await socks_exchange(socket, "", rest + 2);
}

std::optional<std::string> either_case(const std::string& variable) {
  const auto lower = sys::get_env(sys::lowercase(variable));
  return lower ? lower : sys::get_env(variable);
}

}  // namespace

OuterProxy OuterProxy::parse(const std::string& url) {
  const std::string full = url.find("://") == std::string::npos ? "http://" + url : url;
  const auto parsed = boost::urls::parse_uri(full);
  constexpr auto schemes = std::to_array<std::string_view>({"http", "https", "socks5", "socks5h"});
  const auto* scheme = std::ranges::find(schemes, parsed ? sys::lowercase(parsed->scheme()) : "");
  if (scheme == schemes.end() || parsed->host_address().empty() || parsed->user().size() > 255) {
    throw sys::Error(
        "cannot use the host's proxy setting: it must be an http, https, socks5 or socks5h URL such as "
        "http://proxy.example:3128");
  }
  const auto kind = static_cast<Kind>(scheme - schemes.begin());
  const uint16_t usual_port = kind == Kind::http ? 80 : kind == Kind::https ? 443 : 1080;
  return {.kind = kind,
          .host = parsed->host_address(),
          .port = parsed->has_port() ? parsed->port_number() : usual_port,
          .user = parsed->user(),
          .password = parsed->password()};
}

std::string OuterProxy::authorization() const {
  return user.empty() && password.empty() ? "" : "Basic " + http::to_base64(sys::format("{}:{}", user, password));
}

bool has_tls_proxy() {
  return std::ranges::any_of(std::array{"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"}, [](const char* variable) {
    return sys::lowercase(either_case(variable).value_or("")).starts_with("https:");
  });
}

// Tunnels splice plain sockets, so TLS gets a task of its own behind a socket pair.
Task<Socket> secure_proxy_connection(Context& context, Socket connection, std::string host) {
  auto bridge = std::make_unique<TlsBridge>(std::move(connection));
  co_await bridge->proxy.start_tls(context.proxy_trust.value(), host);
  std::array<int, 2> ends{};
  sys::must("connect to the host's proxy", ::socketpair, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data());
  bridge->inner.assign(http::protocol_of(AF_UNIX), ends[0]);
  context.start(run_bridge(std::move(bridge)));
  co_return Socket(context.io, http::protocol_of(AF_UNIX), ends[1]);
}

Task<std::string> open_tunnel(Socket& connection, OuterProxy proxy, std::string host, uint16_t port) {
  const http::Deadline deadline(connection, std::chrono::seconds(60));
  if (!proxy.speaks_http()) {
    co_await open_socks_tunnel(connection, proxy, host, port);
    co_return std::string();
  }
  const std::string authority = rules::host_port_text(host, port);
  beast::request_header<> request;
  request.method(beast::verb::connect);
  request.target(authority);
  request.set(beast::field::host, authority);
  if (!proxy.authorization().empty()) request.set(beast::field::proxy_authorization, proxy.authorization());
  const std::string text = http::head_text(request);
  http::Peer peer(connection);
  co_await peer.send(text);
  http::Parser<false> answer;
  answer.skip(true);
  const bool answered = co_await peer.read_header(answer);
  if (!answered) throw sys::Error("the host's proxy refused " + authority);
  if (answer.get().result_int() / 100 != 2)
    throw sys::Error(sys::format("the host's proxy refused {} with status {}", authority, answer.get().result_int()));
  co_return peer.take_buffered();
}

bool bypasses_proxy(std::string_view no_proxy, const std::string& host, uint16_t port) {
  const auto address = sys::Address::parse(host);
  if (host == "localhost" || (address && rules::scope_of(*address) == rules::AddressScope::loopback)) return true;
  return std::ranges::any_of(sys::split(no_proxy, ','), [&](const std::string& spelled) {
    const std::string_view entry = sys::trim(spelled);
    if (const auto range = rules::AddressRange::parse(entry)) return address && range->contains(*address);
    const auto place = rules::split_host_port(entry.substr(std::min(entry.find_first_not_of("*."), entry.size())));
    const auto name = place ? rules::canonical_host(place->host) : std::nullopt;
    return entry == "*" || (name && (place->port == 0 || place->port == port) && ("." + host).ends_with("." + *name));
  });
}

std::optional<OuterProxy> outer_proxy_for(const std::string& variable, const std::string& host, uint16_t port) {
  const auto url = either_case(variable);
  if (!url || bypasses_proxy(either_case("NO_PROXY").value_or(""), host, port)) return std::nullopt;
  return OuterProxy::parse(*url);
}

}  // namespace hutch::gateway
