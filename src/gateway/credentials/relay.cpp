#include "gateway/credentials/relay.h"

#include <algorithm>
#include <boost/url/encode.hpp>
#include <boost/url/rfc/unreserved_chars.hpp>

#include "gateway/credentials/clouds.h"
#include "http/base64.h"
#include "sys/error.h"

namespace hutch::gateway {
namespace {

constexpr std::array credential_fields{"authorization",  "x-api-key",    "api-key",
                                       "x-goog-api-key", "x-auth-token", "private-token"};

constexpr std::string_view basic_scheme = "Basic ";

// A colon shows that a login is not yet in base64.
bool is_plain_login(const std::string& pattern) {
  return pattern.starts_with(basic_scheme) && pattern.find(':') != std::string::npos;
}

std::string filled_in(const std::string& pattern, const std::string& secret) {
  constexpr std::string_view slot = "{secret}";
  std::string value = std::string(pattern).replace(pattern.find(slot), slot.size(), secret);
  if (!is_plain_login(pattern)) return value;
  return sys::format("{}{}", basic_scheme, http::to_base64(value.substr(basic_scheme.size())));
}

bool is_login_with_stand_in(std::string_view value) try {
  return boost::beast::iequals(value.substr(0, basic_scheme.size()), basic_scheme) &&
         http::from_base64(value.substr(basic_scheme.size())).find(plan::secret_stand_in) != std::string::npos;
} catch (const sys::Error&) {
  return false;
}

Strings parameters_of(const Target& target) {
  return sys::split(std::string_view(target.query).substr(target.query.empty() ? 0 : 1), '&');
}

bool is_stand_in_parameter(const std::string& parameter) {
  const size_t equals = parameter.find('=');
  return equals != std::string::npos && parameter.substr(equals + 1) == plan::secret_stand_in;
}

class RelayConnection : public Forwarder {
 public:
  RelayConnection(Context& context, Socket client, Vault& vault, uint32_t index)
      : Forwarder(context, std::move(client), Via::relay),
        vault_(vault),
        index_(index),
        relay_(context.plan.relays.at(index)) {
    drops_cookies_ = true;
  }

 private:
  Task<bool> handle(Request& request) override {
    logged_.aim_at(relay_.host, relay_.port);
    logged_->needs_host_rule = false;
    auto& header = request.get();
    const Target target = Target::of(header.target());
    const auto matches = [&](const rules::Route& route) { return route.matches(header.method_string(), target.path); };
    if (std::ranges::none_of(relay_.routes, matches)) {
      throw Refused(off_route(header.method_string(), target.path, relay_),
                    std::ranges::any_of(relay_.quiet_routes, matches));
    }
    strip_overrides(header);
    if (relay_.own_credential == plan::Relay::OwnCredential::refused) check_no_credential_in(target, header);

    const bool keeps_own =
        relay_.own_credential != plan::Relay::OwnCredential::replaced && brings_own_credential(header, relay_);
    if (keeps_own && relay_.own_credential == plan::Relay::OwnCredential::refused) {
      rules::Refusal refusal = context_.plan.rules.check_host(relay_.host, relay_.port).value_or(rules::Refusal{});
      refusal.reason = sys::format("the command brought its own credential to relay {}, and the host is {}",
                                   relay_.name, refusal.explained());
      throw Refused(refusal);
    }
    if (!keeps_own) strip_credentials(header, relay_);

    const Destination upstream{.host = relay_.host,
                               .port = relay_.port,
                               .from_profile = !relay_.is_requested || relay_.host == "127.0.0.1",
                               .is_intercepted = relay_.is_requested};
    if (!keeps_own && relay_.cloud.kind != plan::Relay::Cloud::Kind::none) {
      const Target whole{relay_.base_path + target.path, target.query};
      co_return co_await lend_cloud_credentials(context_, vault_, *this, request, index_, whole, upstream);
    }
    std::optional<std::string> secret;
    std::string query;
    Additions added;
    try {
      if (!keeps_own && relay_.secret.exists()) secret = co_await vault_.secret(index_);
      query = lent_query(target, relay_, secret);
      added = co_await additions_for(vault_, index_, relay_, secret, header);
      co_await connect(upstream, relay_.tls ? &vault_.trust(relay_.ca_file) : nullptr);
    } catch (const sys::Error& error) {
      context_.connections.warn(sys::format("relay {}: {}", relay_.name, error.what()));
      throw;
    }
    if (!added.secrets.empty()) {
      logged_.count_use("relay " + relay_.name);
      withhold(request, added.secrets);
    }
    const auto response = co_await ask(request, relay_.base_path + target.path + query, std::move(added.fields));
    if (response->get().result() == beast::status::unauthorized) vault_.forget_secret(index_);
    co_return co_await pass_response(request, *response);
  }

  Vault& vault_;
  uint32_t index_;
  const plan::Relay& relay_;
};

}  // namespace

Task<> serve_relay(Context& context, Vault& vault, Socket client, uint32_t relay) {
  return Forwarder::serve(std::make_unique<RelayConnection>(context, std::move(client), vault, relay));
}

std::optional<Target> Target::parse(std::string_view text) {
  const size_t query = std::min(text.find('?'), text.size());
  auto path = rules::normal_request_path(text.substr(0, query));
  return path ? std::optional(Target{std::move(*path), std::string(text.substr(query))}) : std::nullopt;
}

Target Target::of(std::string_view text) {
  auto target = parse(text);
  if (!target) {
    throw http::BadMessage(400,
                           "the request's path is ambiguous; remove ..%2F, double escapes, semicolons and the like");
  }
  return std::move(*target);
}

bool brings_own_credential(const beast::fields& fields, const plan::Relay& relay) {
  bool has_any = false;
  for (const auto& field : fields) {
    const auto is_named = [&](std::string_view name) { return boost::beast::iequals(field.name_string(), name); };
    if (!is_named(relay.header) && std::ranges::none_of(credential_fields, is_named)) continue;
    if (std::string_view(field.value()).find(plan::secret_stand_in) != std::string_view::npos ||
        is_login_with_stand_in(field.value()))
      return false;
    has_any |= !field.value().empty();
  }
  return has_any;
}

void check_no_credential_in(const Target& target, const beast::fields& fields) {
  std::string query = target.query;
  std::ranges::replace(query, ';', '&');
  for (const auto& parameter : sys::split(std::string_view(query).substr(query.empty() ? 0 : 1), '&')) {
    std::string name = sys::lowercase(parameter.substr(0, parameter.find('=')));
    std::erase_if(name, [](char c) { return c == '_' || c == '-' || c == '$'; });
    // An escaped letter or dollar sign would be the same name to the server.
    const bool is_disguised = name.find('%') != std::string::npos && name.find("%5b") != name.find('%');
    const bool is_credential = sys::is_one_of(name, {"key", "apikey", "xapikey", "accesstoken", "oauthtoken",
                                                     "bearertoken", "xamzcredential", "awsaccesskeyid"});
    if (is_disguised || (is_credential && !parameter.ends_with(plan::secret_stand_in)))
      throw Refused({.reason = "the command brought its own credential, in the request's query"});
  }
  if (std::string_view(fields[beast::field::sec_websocket_protocol]).find("key") != std::string_view::npos)
    throw Refused({.reason = "the command brought its own credential, as a WebSocket protocol"});
}

void strip_overrides(beast::fields& fields) {
  for (const char* name : {"cookie", "x-http-method-override", "x-http-method", "x-method-override", "x-original-url",
                           "x-rewrite-url", "x-forwarded-host", "forwarded"})
    fields.erase(name);
}

void strip_credentials(beast::fields& fields, const plan::Relay& relay) {
  for (const char* name : credential_fields) fields.erase(name);
  fields.erase(relay.header);
}

beast::fields relay_fields(const plan::Relay& relay, const std::optional<std::string>& secret) {
  beast::fields fields;
  fields.set(beast::field::host, host_field(relay.host, relay.port, relay.tls ? 443 : 80));
  if (secret && !relay.header.empty()) fields.set(relay.header, filled_in(relay.header_value, *secret));
  return fields;
}

Task<Additions> additions_for(Vault& vault, uint32_t index, const plan::Relay& relay, std::optional<std::string> secret,
                              beast::fields& request) {
  using Kind = plan::Relay::Extra::Kind;
  Additions added;
  added.fields = relay_fields(relay, secret);
  if (secret) added.secrets.push_back(*secret);
  if (secret && is_plain_login(relay.header_value))
    added.secrets.push_back(filled_in(relay.header_value, *secret).substr(basic_scheme.size()));
  for (const auto& extra : relay.extras) {
    if (extra.kind == Kind::renewal || (extra.kind == Kind::key && !secret)) continue;
    std::string value = secret.value_or("");
    if (extra.secret.exists()) value = co_await vault.secret(index, extra.header);
    request.erase(extra.header);
    added.fields.set(extra.header, filled_in(extra.value, value));
    // Without a scheme such as Bearer, which an echo may lack.
    if (extra.kind != Kind::plain) added.secrets.push_back(value.substr(value.rfind(' ') + 1));
  }
  co_return added;
}

bool has_stand_in(const beast::fields& fields, const plan::Relay& relay) {
  const auto holds_it = [&](const std::string& header) {
    return std::string_view(fields[header]).find(plan::secret_stand_in) != std::string_view::npos;
  };
  return holds_it(relay.header) || std::ranges::any_of(relay.extras, holds_it, &plan::Relay::Extra::header) ||
         is_login_with_stand_in(fields[beast::field::authorization]);
}

bool has_stand_in(const Target& target) { return std::ranges::any_of(parameters_of(target), is_stand_in_parameter); }

std::string lent_query(const Target& target, const plan::Relay& relay, const std::optional<std::string>& secret) {
  if (!secret || (relay.parameter.empty() && !has_stand_in(target))) return target.query;
  Strings sent;
  bool takes_secret = relay.header.empty();
  for (auto& parameter : parameters_of(target)) {
    const std::string name = parameter.substr(0, parameter.find('='));
    if (!relay.parameter.empty() && name == relay.parameter) {
      takes_secret = true;
    } else if (!is_stand_in_parameter(parameter)) {
      sent.push_back(std::move(parameter));
    } else if (!relay.leads_to_model) {
      // The server could store what it finds there, and show it later in another form.
      throw Refused(
          {.reason = sys::format(
               R"(relay {0} puts no secret into the parameter {1}; send the stand-in in {2}, or give the relay parameter = "{1}")",
               relay.name, name.substr(0, 40),
               relay.header.empty() ? "the parameter " + relay.parameter : "the header " + relay.header)});
    }
  }
  if (takes_secret)
    sent.insert(sent.begin(), relay.parameter + "=" + boost::urls::encode(*secret, boost::urls::unreserved_chars));
  return sent.empty() ? "" : "?" + sys::join(sent, "&");
}

rules::Refusal off_route(std::string_view method, const std::string& path, const plan::Relay& relay) {
  return {.reason = sys::format("{} {} is not among the routes of relay {}", method.substr(0, 20), path.substr(0, 200),
                                relay.name)};
}

}  // namespace hutch::gateway
