#include "gateway/credentials/interception.h"

#include <algorithm>

#include "gateway/credentials/clouds.h"
#include "gateway/credentials/github.h"
#include "gateway/credentials/relay.h"
#include "sys/error.h"

namespace hutch::gateway {
namespace {

bool is_on_route(const plan::Relay& relay, const std::vector<rules::Route>& routes, std::string_view method,
                 const std::string& path) {
  if (!path.starts_with(relay.base_path + "/")) return false;
  const std::string rest = path.substr(relay.base_path.size());
  const std::string judged = relay.is_github ? sys::lowercase(rest) : rest;
  return std::ranges::any_of(routes, [&](const rules::Route& route) { return route.matches(method, judged); });
}

class Interception : public Forwarder {
 public:
  Interception(Lender& lender, asio::ssl::context& identity, Socket client, rules::HostPort place,
               std::string early_bytes)
      : Forwarder(lender.context, std::move(client), Via::relay),
        lender_(lender),
        identity_(identity),
        place_(std::move(place)),
        early_bytes_(std::move(early_bytes)) {
    logged_.aim_at(place_.host, place_.port);
    logged_->needs_host_rule = false;
  }

 private:
  // What the relays of this place make of a request.
  struct Match {
    std::optional<uint32_t> on_route;
    std::optional<uint32_t> stand_in;  // Of the relays whose stand-in it has, one on whose route it is, if any is.
    std::optional<uint32_t> issuer;
    bool asks_google_for_token = false;
    bool is_quiet = false;
  };

  Task<bool> greet() override {
    try {
      co_await client_.accept_tls(identity_, std::move(early_bytes_));
      co_return true;
    } catch (const boost::system::system_error& error) {
      logged_->outcome = ConnectionOutcome::failed;
      const std::string_view why = error.what();
      if (error.code().category() == asio::error::get_ssl_category() && why.find("alert") != std::string_view::npos) {
        context_.connections.warn(
            sys::format("a client of {} would not take the run's certificate; point its own setting for authorities at "
                        "$SSL_CERT_FILE",
                        place_.host));
      }
    }
    co_return false;
  }

  void check_host_field(const beast::request_header<>& header) const {
    const auto named =
        header.count(beast::field::host) == 1 ? rules::split_host_port(header[beast::field::host]) : std::nullopt;
    if (!named || rules::canonical_host(named->host) != place_.host ||
        (named->port == 0 ? 443 : named->port) != place_.port)
      throw Refused({.reason = "the request's Host is not the name that was dialled"});
    if (!header.target().starts_with('/')) throw http::BadMessage(400, "the request's target must be a path");
  }

  [[nodiscard]] Match match(const beast::request_header<>& header, const Target& target) const {
    const std::string& path = target.path;
    Match found;
    for (uint32_t index = 0; index < context_.plan.relays.size(); ++index) {
      const plan::Relay& relay = context_.plan.relays[index];
      if (!relay.intercepts || relay.host != place_.host || relay.port != place_.port) continue;
      const bool is_listed = is_on_route(relay, relay.routes, header.method_string(), path);
      found.is_quiet |= is_on_route(relay, relay.quiet_routes, header.method_string(), path);
      if (relay.tokens != plan::Relay::Tokens::none) {
        if (is_listed) found.issuer = index;
        continue;
      }
      if (relay.cloud.kind == plan::Relay::Cloud::Kind::google_tokens) {
        found.asks_google_for_token |= is_listed;
        continue;
      }
      // One without a secret has no stand-in, and may have headers to add.
      const bool is_its_own = relay.secret.exists() ? has_stand_in(header, relay) || has_stand_in(target)
                                                    : is_listed && !brings_own_credential(header, relay);
      if (is_its_own && is_listed) return {.on_route = index, .stand_in = index};
      if (is_its_own) found.stand_in = index;
      // A cloud knows too many ways to bring a credential, so no request rides its routes.
      if (is_listed && relay.cloud.kind == plan::Relay::Cloud::Kind::none) found.on_route = index;
    }
    return found;
  }

  Task<bool> handle(Request& request) override {
    auto& header = request.get();
    check_host_field(header);
    const auto target = Target::parse(header.target());
    const auto git = target ? lender_.git.find(place_, *target) : std::nullopt;
    if (git && git->is_for_lfs()) co_return co_await lender_.lfs.serve(*this, request, git->remote, git->rest);
    if (git) co_return co_await lender_.git.serve(*this, request, *git);

    const Match found = match(header, target.value_or(Target{}));
    if (found.asks_google_for_token) {
      auto answer = co_await answer_with_google_stand_in(*this, request);
      if (answer) co_return co_await reply(request, std::move(*answer));
    }
    if (found.issuer) {
      auto answer = co_await lender_.logins.serve(*this, request, *found.issuer);
      if (answer) co_return co_await reply(request, std::move(*answer));
    }
    if (found.stand_in && found.stand_in == found.on_route) co_return co_await lend(request, *found.stand_in);
    if (const auto goes_on = co_await lender_.registries.serve(*this, request, place_)) co_return *goes_on;
    if (found.stand_in) {
      throw Refused(
          off_route(header.method_string(), Target::of(header.target()).path, context_.plan.relays[*found.stand_in]),
          found.is_quiet);
    }
    co_return co_await pass_as_it_is(request, found);
  }

  // With no secret. Unless the host is allowed, only on a route, and never to an account of the command's own.
  Task<bool> pass_as_it_is(Request& request, Match found) {
    auto& header = request.get();
    const bool is_allowed = !context_.plan.rules.check_host(place_.host, place_.port);
    const plan::Relay* relay = found.on_route ? &context_.plan.relays[*found.on_route] : nullptr;
    const bool rides_route =
        !is_allowed && relay != nullptr && relay->secret.login.empty() && !brings_own_credential(header, *relay);
    std::string target = header.target();
    if (rides_route) {
      strip_overrides(header);
      strip_credentials(header, *relay);  // A stand-in in one header may stand beside a key in another.
      const Target judged = Target::of(target);
      check_no_credential_in(judged, header);
      target = judged.path + judged.query;
    } else if (!is_allowed) {
      disconnect();  // So that the dial judges it, and asks the user.
    }
    logged_->needs_host_rule |= !rides_route;
    const Destination destination{.host = place_.host, .port = place_.port, .is_intercepted = rides_route};
    co_await connect(destination, &trust());
    beast::fields fields;
    fields.set(beast::field::host, host_field(place_.host, place_.port, 443));
    co_return co_await exchange(request, target, std::move(fields));
  }

  asio::ssl::context& trust() {
    for (const auto& relay : context_.plan.relays) {
      if (relay.intercepts && relay.host == place_.host && relay.port == place_.port)
        return lender_.vault.trust(relay.ca_file);
    }
    return lender_.vault.trust(context_.plan.lending.git_ca_file);
  }

  Task<std::string> secret_of(uint32_t index) {
    const plan::Relay& relay = context_.plan.relays[index];
    try {
      if (relay.secret.login.empty()) co_return co_await lender_.vault.secret(index);
      co_return co_await lender_.logins.access_token(index);
    } catch (const sys::Error& error) {
      const std::string text = sys::format("relay {} got no secret from {}: {}", relay.name,
                                           plan::describe_source(relay.secret), error.what());
      context_.connections.warn(text);
      // A command's arguments are not for the sandbox.
      throw sys::Error(relay.secret.command.empty()
                           ? text
                           : sys::format("relay {} got no secret from the command {}: {}", relay.name,
                                         sys::base_name(relay.secret.command[0]), error.what()));
    }
  }

  Task<bool> lend(Request& request, uint32_t index) {
    const plan::Relay& relay = context_.plan.relays[index];
    auto& header = request.get();
    Target target = Target::of(header.target());
    if (!relay.secret.login.empty() || relay.leads_to_model) check_no_credential_in(target, header);
    strip_overrides(header);
    strip_credentials(header, relay);
    const Destination destination{
        .host = place_.host, .port = place_.port, .from_profile = relay.leads_to_model, .is_intercepted = true};
    if (relay.cloud.kind != plan::Relay::Cloud::Kind::none)
      co_return co_await lend_cloud_credentials(context_, lender_.vault, *this, request, index, target, destination);
    std::optional<std::string> secret;
    if (relay.secret.exists()) secret = co_await secret_of(index);
    if (relay.is_github) co_await judge_for_github(lender_, *this, request, target, relay, *secret);
    for (bool may_repeat = request.is_done();; may_repeat = false) {
      const std::string query = lent_query(target, relay, secret);
      Additions added = co_await additions_for(lender_.vault, index, relay, secret, header);
      withhold(request, added.secrets);
      co_await connect(destination, &trust());
      logged_.count_use("relay " + relay.name);
      const auto response = co_await ask(request, target.path + query, std::move(added.fields));
      if (secret && response->get().result() == beast::status::unauthorized) {
        // At once, so that the next run finds a login renewed even if this one gives up.
        lender_.vault.forget_secret(index);
        lender_.logins.doubt(*secret);
        secret = co_await secret_of(index);
      }
      const bool is_final = !secret || secret == added.secrets[0] || !may_repeat;
      if (is_final && relay.is_github)
        co_return co_await pass_github_response(lender_, *this, request, *response, target, relay);
      if (is_final) co_return co_await pass_response(request, *response);
      disconnect();
    }
  }

  Lender& lender_;
  asio::ssl::context& identity_;
  rules::HostPort place_;
  std::string early_bytes_;
};

}  // namespace

Task<> serve_intercepted(Lender& lender, asio::ssl::context& identity, Socket client, rules::HostPort place,
                         std::string early_bytes) {
  return Forwarder::serve(
      std::make_unique<Interception>(lender, identity, std::move(client), std::move(place), std::move(early_bytes)));
}

}  // namespace hutch::gateway
