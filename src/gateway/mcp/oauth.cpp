#include "gateway/mcp/oauth.h"

#include <boost/url/parse.hpp>

#include "gateway/credentials/tokens.h"
#include "http/base64.h"
#include "sys/error.h"

namespace hutch::gateway {

WebUrl WebUrl::parse(std::string_view text, const WebUrl* base) {
  const auto parsed = boost::urls::parse_uri_reference(text);
  WebUrl result;
  if (parsed && base == nullptr) result.url = *parsed;
  if (parsed && base != nullptr) static_cast<void>(boost::urls::resolve(base->url, *parsed, result.url));
  const auto host = rules::canonical_host(rules::without_brackets(result.url.host()));
  // Not with the text, which may hold a secret.
  if (!host || (!result.uses_tls() && result.url.scheme_id() != boost::urls::scheme::http))
    throw sys::Error("a URL is not a valid one of http or https");
  const uint16_t usual = result.uses_tls() ? 443 : 80;
  result.place = {*host, result.url.port_number() != 0 ? result.url.port_number() : usual};
  return result;
}

bool WebUrl::is_loopback() const {
  const auto address = sys::Address::parse(place.host);
  return address ? rules::scope_of(*address) == rules::AddressScope::loopback : place.host == "localhost";
}

std::string WebUrl::origin() const {
  return (uses_tls() ? "https://" : "http://") + host_field(place.host, place.port, uses_tls() ? 443 : 80);
}

std::string WebUrl::path() const { return url.encoded_path().empty() ? "/" : std::string(url.encoded_path()); }

std::string WebUrl::target() const {
  return url.has_query() ? path() + "?" + std::string(url.encoded_query()) : path();
}

Task<OAuthAnswer> OAuthCaller::call(WebUrl url, beast::fields fields, std::string body) const {
  constexpr size_t most_bytes = size_t{1} << 20;
  if (!url.uses_tls() && !url.is_loopback()) throw sys::Error(url.origin() + " has no TLS, which a login needs");
  const LoggedConnection logged(context.connections, Via::relay, url.place.host, url.place.port);
  const Destination destination{
      .host = url.place.host, .port = url.place.port, .from_profile = may_be_private(url), .is_intercepted = true};
  const auto server = co_await UpstreamClient::open(context, logged, destination, url.uses_tls() ? &trust : nullptr);
  const http::Deadline deadline(server->dialed.socket, std::chrono::seconds(30));
  beast::request_header<> head(std::move(fields));
  head.method(body.empty() ? beast::verb::get : beast::verb::post);
  head.target(url.target());
  head.set(beast::field::host, host_field(url.place.host, url.place.port, url.uses_tls() ? 443 : 80));
  head.set(beast::field::user_agent, "hutch");
  if (head.count(beast::field::accept) == 0) head.set(beast::field::accept, "application/json");
  if (!body.empty()) head.set(beast::field::content_length, std::to_string(body.size()));
  const std::string request = http::head_text(head) + body;
  co_await server->peer.send(request);

  const auto response = std::make_unique<http::Parser<false>>(http::max_header_bytes, most_bytes);
  const bool answered = co_await server->peer.read_header(*response);
  if (!answered) throw sys::Error(server->place + " closed the connection without an answer");
  const auto& message = response->get();
  const std::string type = message[beast::field::content_type];
  while (!response->is_done() && !type.starts_with("text/event-stream")) co_await server->peer.read_more(*response);
  OAuthAnswer answer;
  answer.whole = {message.result_int(), std::string(http::text_of(message.body())), type};
  answer.challenge = message[beast::field::www_authenticate];
  co_return answer;
}

Task<UpstreamAnswer> OAuthCaller::ask_for_tokens(json::object login, json::object parameters) const {
  const std::string id = text_at(login, "client_id");
  const std::string secret = text_at(login, "client_secret");
  const std::string method = secret.empty() ? "none" : text_at(login, "token_endpoint_auth_method");
  beast::fields fields;
  fields.set(beast::field::content_type, "application/x-www-form-urlencoded");
  if (method == "client_secret_basic") {
    fields.set(beast::field::authorization, "Basic " + http::to_base64(form_escaped(id) + ":" + form_escaped(secret)));
  } else {
    parameters["client_id"] = id;
  }
  if (method == "client_secret_post") parameters["client_secret"] = secret;
  parameters["resource"] = text_at(login, "resource");
  WebUrl endpoint = WebUrl::parse(text_at(login, "token_endpoint"));
  std::string body = form_of(parameters);
  OAuthAnswer answer = co_await call(std::move(endpoint), std::move(fields), std::move(body));
  co_return std::move(answer.whole);
}

std::string challenge_parameter(std::string_view challenge, std::string_view name) {
  const std::string text = sys::format(" {}", challenge);
  for (const char before : {' ', ','}) {
    const size_t at = text.find(sys::format("{}{}=", before, name));
    if (at == std::string::npos) continue;
    const std::string value = text.substr(at + name.size() + 2);
    return value.starts_with('"') ? value.substr(1, value.find('"', 1) - 1)
                                  : value.substr(0, value.find_first_of(", "));
  }
  return "";
}

}  // namespace hutch::gateway
