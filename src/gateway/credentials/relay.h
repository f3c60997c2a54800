#pragma once

#include "gateway/credentials/vault.h"

// Passes listed requests on to their upstream, with a credential that the command never holds.
namespace hutch::gateway {

// For a relay that has a port of its own inside.
Task<> serve_relay(Context& context, Vault& vault, Socket client, uint32_t relay);

// A request's target, with the path as it is judged and sent.
struct Target {
  // Nothing if servers might disagree about the path.
  static std::optional<Target> parse(std::string_view text);
  // The same, or throws.
  static Target of(std::string_view text);

  std::string path;
  std::string query;  // With its question mark.
};

// True if the request has a credential, and no stand-in.
bool brings_own_credential(const beast::fields& fields, const plan::Relay& relay);

// Some vendors take a key from other places than a header, and prefer it. Throws Refused.
void check_no_credential_in(const Target& target, const beast::fields& fields);

// Cookies, and fields that make some servers act on another route.
void strip_overrides(beast::fields& fields);
void strip_credentials(beast::fields& fields, const plan::Relay& relay);

// The relay's header, and Host.
beast::fields relay_fields(const plan::Relay& relay, const std::optional<std::string>& secret);

// What a relay adds to a request.
struct Additions {
  beast::fields fields;
  Strings secrets;  // Which must not come back.
};

// Those fields and the relay's extra headers, which it takes out of `request`.
Task<Additions> additions_for(Vault& vault, uint32_t index, const plan::Relay& relay, std::optional<std::string> secret,
                              beast::fields& request);

// True if a header that the relay fills holds the stand-in, or a login as `curl -u` sends it.
bool has_stand_in(const beast::fields& fields, const plan::Relay& relay);
// True if it is the value of a parameter.
bool has_stand_in(const Target& target);

// The query to send: with no stand-in, and with the secret if the relay has a parameter for it. Throws Refused.
std::string lent_query(const Target& target, const plan::Relay& relay, const std::optional<std::string>& secret);

rules::Refusal off_route(std::string_view method, const std::string& path, const plan::Relay& relay);

}  // namespace hutch::gateway
