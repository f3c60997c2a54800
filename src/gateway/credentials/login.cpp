#include "gateway/credentials/login.h"

#include <algorithm>
#include <random>

#include "gateway/credentials/tokens.h"
#include "http/base64.h"
#include "sys/error.h"

namespace hutch::gateway {
namespace {

// Agents read the account from a JWT, so its claims stay. Without their signature they prove nothing.
std::string stand_in_for(const std::string& token, const std::string& mark) {
  json::object claims = claims_of(token);
  if (claims.empty())
    return token.starts_with("sk-ant-o") ? token.substr(0, token.find('-', 8) + 1).substr(0, 13) + mark : mark;
  claims["exp"] = unix_time() + longest_token_life;
  return sys::format("{}.{}.{}", token.substr(0, token.find('.')), http::to_base64_url(plan::json_line(claims)), mark);
}

json::object with_stand_ins(json::object response) {
  const std::string mark = sys::format("{}-{:08x}", plan::secret_stand_in, std::random_device()());
  for (auto& member : response) {
    if (member.key().ends_with("token") && member.value().is_string())
      member.value() = stand_in_for(std::string(member.value().get_string()), mark);
    if (member.key().ends_with("expires_in")) member.value() = longest_token_life;
  }
  return response;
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
  call.body = type.find("json") != std::string::npos ? plan::json_line(parameters) : form_of(parameters);
  return call;
}

}  // namespace

bool Logins::needs_renewal(const json::object& tokens) const {
  return is_due_for_renewal(tokens, Clock::now() >= next_early_renewal_ ? doubted_ : "");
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
