#pragma once

#include <boost/url/url.hpp>

#include "gateway/credentials/json_text.h"
#include "gateway/proxy/upstream.h"

// What logging in to an MCP server and renewing that login have in common.
namespace hutch::gateway {

// One of http or https.
struct WebUrl {
  // Throws unless it is one. With a `base`, it may be relative.
  static WebUrl parse(std::string_view text, const WebUrl* base = nullptr);

  [[nodiscard]] bool uses_tls() const { return url.scheme_id() == boost::urls::scheme::https; }
  [[nodiscard]] bool is_loopback() const;
  [[nodiscard]] std::string origin() const;
  [[nodiscard]] std::string path() const;    // Never empty.
  [[nodiscard]] std::string target() const;  // With the query.
  [[nodiscard]] bool has_origin_of(const WebUrl& other) const { return origin() == other.origin(); }

  boost::urls::url url;
  rules::HostPort place;
};

struct OAuthAnswer {
  UpstreamAnswer whole;
  std::string challenge;  // WWW-Authenticate.
};

// Makes the requests of a login. Only the loopback address may be spoken to without TLS.
struct OAuthCaller {
  // Without a body, it is a GET. A stream of events is not read.
  [[nodiscard]] Task<OAuthAnswer> call(WebUrl url, beast::fields fields = {}, std::string body = "") const;
  // As the client that `login` describes, at its token endpoint.
  [[nodiscard]] Task<UpstreamAnswer> ask_for_tokens(json::object login, json::object parameters) const;

  Context& context;
  asio::ssl::context& trust;
  std::function<bool(const WebUrl&)> may_be_private;  // Or else the rules for addresses bind it.
};

// A parameter of a Bearer challenge, or empty.
std::string challenge_parameter(std::string_view challenge, std::string_view name);

}  // namespace hutch::gateway
