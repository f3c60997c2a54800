#include "gateway/credentials/tokens.h"

#include <algorithm>
#include <boost/url/encode.hpp>
#include <boost/url/parse_query.hpp>
#include <boost/url/rfc/unreserved_chars.hpp>

#include "http/base64.h"
#include "sys/error.h"

namespace hutch::gateway {
namespace {

constexpr int64_t renewal_margin_seconds = 60;

int64_t number_at(const json::object& object, std::string_view key) {
  const json::value* value = object.if_contains(key);
  return value == nullptr    ? 0
         : value->is_int64() ? value->get_int64()
                             : sys::parse_number<int64_t>(text_at(object, key)).value_or(0);
}

}  // namespace

int64_t unix_time() { return std::chrono::system_clock::to_time_t(std::chrono::system_clock::now()); }

json::object claims_of(const std::string& token) try {
  const Strings parts = sys::split(token, '.');
  return parts.size() == 3 ? object_in(http::from_base64_url(parts[1])) : json::object();
} catch (const sys::Error&) {
  return {};
}

bool take_tokens(json::object& tokens, const UpstreamAnswer& answer) {
  const json::object response = object_in(answer.body);
  const std::string access = text_at(response, "access_token");
  if (answer.status != 200 || access.empty() || !sys::is_plain_text(access)) return false;
  tokens["access_token"] = access;
  if (const std::string refresh = text_at(response, "refresh_token"); !refresh.empty())
    tokens["refresh_token"] = refresh;
  const int64_t life = std::clamp<int64_t>(number_at(response, "expires_in"), 0, longest_token_life);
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

bool is_due_for_renewal(const json::object& tokens, const std::string& doubted) {
  return !text_at(tokens, "refresh_token").empty() &&
         (text_at(tokens, "access_token") == doubted ||
          number_at(tokens, "expires_at") < unix_time() + renewal_margin_seconds);
}

std::string form_escaped(std::string_view text) { return boost::urls::encode(text, boost::urls::unreserved_chars); }

std::string form_of(const json::object& parameters) {
  Strings pairs;
  for (const auto& member : parameters)
    pairs.push_back(std::string(member.key()) + "=" + form_escaped(text_at(parameters, member.key())));
  return sys::join(pairs, "&");
}

}  // namespace hutch::gateway
