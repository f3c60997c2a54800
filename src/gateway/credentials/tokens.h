#pragma once

#include "gateway/credentials/json_text.h"
#include "gateway/proxy/upstream.h"

// OAuth's tokens, as every kind of login stores and renews them.
namespace hutch::gateway {

constexpr int64_t longest_token_life = int64_t{10} * 365 * 86400;  // In seconds.

int64_t unix_time();
// Empty unless the token is a JWT.
json::object claims_of(const std::string& token);

// False unless the response has a token.
bool take_tokens(json::object& tokens, const UpstreamAnswer& answer);
// `doubted` is an access token that a server has refused, if there is one.
bool is_due_for_renewal(const json::object& tokens, const std::string& doubted);

// In JSON or as a form.
json::object parameters_in(std::string_view body, std::string_view content_type);
std::string form_of(const json::object& parameters);
std::string form_escaped(std::string_view text);

class RenewalUnderWay {
 public:
  explicit RenewalUnderWay(ConnectionLog& connections) : connections_(connections) { connections_.count_renewals(1); }
  RenewalUnderWay(const RenewalUnderWay&) = delete;
  RenewalUnderWay& operator=(const RenewalUnderWay&) = delete;
  ~RenewalUnderWay() { connections_.count_renewals(-1); }

 private:
  ConnectionLog& connections_;
};

}  // namespace hutch::gateway
