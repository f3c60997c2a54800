#pragma once

#include "gateway/credentials/json_text.h"
#include "gateway/credentials/vault.h"
#include "gateway/proxy/forwarder.h"

namespace hutch::gateway {

// The OAuth tokens that `hutch login` keeps. All of a user's gateways share one file, and take turns to renew it.
class Logins {
 public:
  Logins(Context& context, Vault& vault) : context_(context), vault_(vault) {}

  // `relay` is any that uses the login.
  Task<std::string> access_token(uint32_t relay);

  // The server has refused it, so its next use renews it.
  void doubt(const std::string& access_token) { doubted_ = access_token; }

  // Answers a request to the token endpoint, with stand-ins in place of tokens. Nothing if it is about a login of
  // the command's own.
  Task<std::optional<UpstreamAnswer>> serve(Forwarder& connection, Forwarder::Request& request, uint32_t issuer);

 private:
  Task<json::object> current(uint32_t relay);
  [[nodiscard]] bool needs_renewal(const json::object& tokens) const;
  Task<json::object> renew(uint32_t issuer, json::object tokens);
  Task<UpstreamAnswer> issue(uint32_t issuer, const LoggedConnection& logged, UpstreamCall call,
                             json::object parameters);

  Context& context_;
  Vault& vault_;
  std::string doubted_;
  Clock::time_point next_early_renewal_;
};

}  // namespace hutch::gateway
