#include "gateway/credentials/login.h"

#include <algorithm>
#include <boost/url/encode.hpp>
#include <boost/url/parse_query.hpp>
#include <boost/url/rfc/unreserved_chars.hpp>
#include <random>

#include "http/base64.h"
#include "sys/error.h"

namespace hutch::gateway {
namespace {

constexpr int64_t stand_in_seconds = int64_t{10} * 365 * 86400;
constexpr int64_t renewal_margin_seconds = 60;

int64_t unix_time() { return std::chrono::system_clock::to_time_t(std::chrono::system_clock::now()); }

int64_t number_at(const json::object& object, std::string_view key) {
  const json::value* value = object.if_contains(key);
  return value == nullptr    ? 0
         : value->is_int64() ? value->get_int64()
                             : sys::parse_number<int64_t>(text_at(object, key)).value_or(0);
}

// Empty unless the token is a JWT.
json::object claims_of(const std::string& token) try {
  const Strings parts = sys::split(token, '.');
  return parts.size() == 3 ? object_in(http::from_base64_url(parts[1])) : json::object();
} catch (const sys::Error&) {
  return {};
}

// Agents read the account from a JWT, so its claims stay. Without their signature they prove nothing.
std::string stand_in_for(const std::string& token, const std::string& mark) {
  json::object claims = claims_of(token);
  if (claims.empty())
    return token.starts_with("sk-ant-o") ? token.substr(0, token.find('-', 8) + 1).substr(0, 13) + mark : mark;
  claims["exp"] = unix_time() + stand_in_seconds;
  return sys::format("{}.{}.{}", token.substr(0, token.find('.')), http::to_base64_url(plan::json_line(claims)), mark);
}

json::object with_stand_ins(json::object response) {
  const std::string mark = sys::format("{}-{:08x}", plan::secret_stand_in, std::random_device()());
  for (auto& member : response) {
    if (member.key().ends_with("token") && member.value().is_string())
      member.value() = stand_in_for(std::string(member.value().get_string()), mark);
    if (member.key().ends_with("expires_in")) member.value() = stand_in_seconds;
  }
  return response;
}

// False unless the response has a token.
bool take_tokens(json::object& tokens, const UpstreamAnswer& answer) {
  const json::object response = object_in(answer.body);
  const std::string access = text_at(response, "access_token");
  if (answer.status != 200 || access.empty() || !sys::is_plain_text(access)) return false;
  tokens["access_token"] = access;
  if (const std::string refresh = text_at(response, "refresh_token"); !refresh.empty())
    tokens["refresh_token"] = refresh;
  const int64_t life = std::clamp<int64_t>(number_at(response, "expires_in"), 0, stand_in_seconds);
  const int64_t stated = number_at(claims_of(access), "exp");
  tokens["expires_at"] = life > 0 ? unix_time() + life : stated > 0 ? stated : unix_time() + 3600;
  return true;
}

json::object parameters_in(std::string_view body, std::string_view content_type) {
  if (content_type.find("json") != std::string_view::npos) return object_in(body);
  json::object parameters;
  if (const auto query = boost::urls::parse_query(body)) {
    for (const auto& parameter : *query) parameters[parameter.key.decode()] = parameter.value.decode();
  }
  return parameters;
}

// OAuth has one word for it, and OpenAI has three more.
bool has_ended_login(const UpstreamAnswer& answer) {
  const json::object body = object_in(answer.body);
  return answer.status != 200 &&
         (text_at(body, "error") == "invalid_grant" ||
          sys::is_one_of(text_at(object_at(body, "error"), "code"),
                         {"refresh_token_expired", "refresh_token_reused", "refresh_token_invalidated"}));
}

// In the form that the agent used for its login.
UpstreamCall renewal_call(const plan::Relay& issuer, const json::object& tokens) {
  json::object parameters{{"grant_type", "refresh_token"}};
  for (const char* key : {"refresh_token", "client_id", "client_secret"}) {
    if (!text_at(tokens, key).empty()) parameters[key] = tokens.at(key);
  }
  UpstreamCall call{.place = {issuer.host, issuer.port}, .target = issuer.base_path + issuer.routes.at(0).path};
  const std::string type = text_at(tokens, "content_type");
  call.fields.set(beast::field::content_type, type);
  call.fields.set(beast::field::accept, "application/json");
  if (const std::string agent = text_at(tokens, "user_agent"); !agent.empty())
    call.fields.set(beast::field::user_agent, agent);
  Strings pairs;
  for (const auto& member : parameters) {
    pairs.push_back(std::string(member.key()) + "=" +
                    boost::urls::encode(text_at(parameters, member.key()), boost::urls::unreserved_chars));
  }
  call.body = type.find("json") != std::string::npos ? plan::json_line(parameters) : sys::join(pairs, "&");
  return call;
}

class RenewalUnderWay {
 public:
  explicit RenewalUnderWay(ConnectionLog& connections) : connections_(connections) { connections_.count_renewals(1); }
  RenewalUnderWay(const RenewalUnderWay&) = delete;
  RenewalUnderWay& operator=(const RenewalUnderWay&) = delete;
  ~RenewalUnderWay() { connections_.count_renewals(-1); }

 private:
  ConnectionLog& connections_;
};

}  // namespace

bool Logins::needs_renewal(const json::object& tokens) const {
  const bool is_doubted = text_at(tokens, "access_token") == doubted_ && Clock::now() >= next_early_renewal_;
  return !text_at(tokens, "refresh_token").empty() &&
         (is_doubted || number_at(tokens, "expires_at") < unix_time() + renewal_margin_seconds);
}

Task<json::object> Logins::current(uint32_t relay) {
  const auto& relays = context_.plan.relays;
  const sys::Path& login = relays.at(relay).secret.login;
  const auto issuer = std::ranges::find_if(relays, [&](const plan::Relay& other) {
    return other.secret.login == login && other.tokens != plan::Relay::Tokens::none;
  });
  // Read for each request, so that a logout or another's renewal counts at once.
  Vault::Result stored = co_await vault_.run(Vault::Kind::read_login, relay);
  json::object tokens = object_in(stored.text);
  if (issuer != relays.end() && needs_renewal(tokens)) {
    stored = co_await vault_.run(Vault::Kind::lock_login, relay);
    tokens = object_in(stored.text);
    if (needs_renewal(tokens)) tokens = co_await renew(issuer - relays.begin(), tokens);
  }
  if (text_at(tokens, "access_token").empty()) throw sys::Error("you are logged out; run `hutch login` outside");
  co_return tokens;
}

Task<json::object> Logins::renew(uint32_t issuer, json::object tokens) {
  const plan::Relay& relay = context_.plan.relays.at(issuer);
  next_early_renewal_ = Clock::now() + std::chrono::seconds(30);
  const RenewalUnderWay under_way(context_.connections);
  const LoggedConnection logged(context_.connections, Via::relay, relay.host, relay.port);
  logged.count_use("relay " + relay.name);
  const UpstreamAnswer answer =
      co_await fetch(context_, logged, vault_.trust(relay.ca_file), renewal_call(relay, tokens));
  if (has_ended_login(answer)) {
    const std::string text =
        sys::format("{} has ended the login; run `hutch login {}` outside", relay.host, relay.secret.login.name());
    context_.connections.warn(text);
    // An agent tries a 502 again for minutes, and gives up at the status that its vendor would send.
    throw http::BadMessage(answer.status == 401 ? 401 : 403, text);
  }
  if (!take_tokens(tokens, answer)) {
    throw sys::Error(
        sys::format("{} would not renew the login (status {}); if that lasts, run `hutch login {}` outside", relay.host,
                    answer.status, relay.secret.login.name()));
  }
  co_await vault_.run(Vault::Kind::store_login, issuer, plan::json_line(tokens));
  co_return tokens;
}

Task<std::string> Logins::access_token(uint32_t relay) {
  const json::object tokens = co_await current(relay);
  co_return text_at(tokens, "access_token");
}

Task<UpstreamAnswer> Logins::issue(uint32_t issuer, const LoggedConnection& logged, UpstreamCall call,
                                   json::object parameters) {
  json::object tokens;
  tokens["version"] = 1;
  tokens["content_type"] = std::string(call.fields[beast::field::content_type]);
  tokens["user_agent"] = std::string(call.fields[beast::field::user_agent]);
  for (const char* key : {"client_id", "client_secret"}) tokens[key] = text_at(parameters, key);
  UpstreamAnswer answer =
      co_await fetch(context_, logged, vault_.trust(context_.plan.relays.at(issuer).ca_file), std::move(call));
  if (answer.status != 200) co_return answer;
  if (!take_tokens(tokens, answer)) throw sys::Error("the token endpoint's answer has no access token in JSON");
  tokens["stand_ins"] = with_stand_ins(object_in(answer.body));
  co_await vault_.run(Vault::Kind::store_login, issuer, plan::json_line(tokens));
  answer.body = plan::json_line(tokens["stand_ins"]);
  co_return answer;
}

Task<std::optional<UpstreamAnswer>> Logins::serve(Forwarder& connection, Forwarder::Request& request, uint32_t issuer) {
  const plan::Relay& relay = context_.plan.relays.at(issuer);
  const std::string body(co_await connection.read_whole(request, 65536));
  const std::string type = request.get()[beast::field::content_type];
  const json::object parameters = parameters_in(body, type);
  UpstreamAnswer answer;
  if (body.find(plan::secret_stand_in) == std::string::npos) {
    if (relay.tokens != plan::Relay::Tokens::issues) co_return std::nullopt;
    UpstreamCall call{
        .place = {relay.host, relay.port}, .target = relay.base_path + relay.routes.at(0).path, .body = body};
    call.fields.set(beast::field::content_type, type);
    call.fields.set(beast::field::accept, "application/json");
    call.fields.set(beast::field::user_agent, request.get()[beast::field::user_agent]);
    answer = co_await issue(issuer, connection.logged(), std::move(call), parameters);
  } else if (text_at(parameters, "grant_type") == "refresh_token") {
    const json::object tokens = co_await current(issuer);
    answer.body = plan::json_line(object_at(tokens, "stand_ins"));
  } else {
    // Such as an exchange for an API key, which the command would then hold.
    answer = {400,
              R"({"error": "unsupported_grant_type", "error_description": "hutch: a stand-in can only be renewed"})"};
  }
  co_return answer;
}

}  // namespace hutch::gateway
