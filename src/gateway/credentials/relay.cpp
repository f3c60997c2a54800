#include "gateway/credentials/relay.h"

#include <algorithm>

#include "gateway/proxy/forwarder.h"
#include "sys/error.h"

namespace hutch::gateway {
namespace {

constexpr std::array credential_fields{"authorization",  "x-api-key",    "api-key",
                                       "x-goog-api-key", "x-auth-token", "private-token"};
// Cookies, and fields that make some servers act on another route.
constexpr std::array stripped_fields{
    "cookie",         "x-http-method-override", "x-http-method",    "x-method-override",
    "x-original-url", "x-rewrite-url",          "x-forwarded-host", "forwarded"};

// True if the request has a credential, and no stand-in.
bool brings_own_credential(const beast::fields& fields, const plan::Relay& relay) {
  bool has_any = false;
  for (const auto& field : fields) {
    const auto is_named = [&](std::string_view name) { return boost::beast::iequals(field.name_string(), name); };
    if (!is_named(relay.header) && std::ranges::none_of(credential_fields, is_named)) continue;
    if (std::string_view(field.value()).find(plan::secret_stand_in) != std::string_view::npos) return false;
    has_any |= !field.value().empty();
  }
  return has_any;
}

class RelayConnection : public Forwarder {
 public:
  RelayConnection(Context& context, Socket client, Relays& relays, uint32_t index, asio::ssl::context& trust)
      : Forwarder(context, std::move(client), Via::relay),
        relays_(relays),
        index_(index),
        relay_(context.plan.relays.at(index)),
        trust_(trust) {
    drops_cookies_ = true;  // A session cookie would be a credential too.
  }

 private:
  // The target to send: the normalised path that was judged, and the query as it came.
  [[nodiscard]] std::string permitted_target(std::string_view method, std::string_view target) const {
    const size_t query = std::min(target.find('?'), target.size());
    const auto path = rules::normal_request_path(target.substr(0, query));
    if (!path)
      throw http::BadMessage(400, "the request's path is ambiguous; remove escaped slashes, semicolons and the like");
    if (std::ranges::none_of(relay_.routes, [&](const auto& route) { return route.matches(method, *path); })) {
      throw Refused({.reason = sys::format("{} {} is not among the routes of relay {}", method.substr(0, 20),
                                           path->substr(0, 200), relay_.name)});
    }
    return relay_.base_path + *path + std::string(target.substr(query));
  }

  Task<bool> handle(http::Parser<true>& request) override {
    logged_.aim_at(relay_.host, relay_.port);
    auto& header = request.get();
    const std::string target = permitted_target(header.method_string(), header.target());
    for (const char* name : stripped_fields) header.erase(name);
    const Destination upstream{.host = relay_.host, .port = relay_.port, .from_profile = true};
    const bool keeps_own =
        relay_.own_credential != plan::Relay::OwnCredential::replaced && brings_own_credential(header, relay_);
    if (keeps_own && relay_.own_credential == plan::Relay::OwnCredential::refused) {
      rules::Refusal refusal = context_.plan.rules.check_host(relay_.host, relay_.port).value_or(rules::Refusal{});
      refusal.reason = sys::format("the command brought its own credential to relay {}, and the host is {}",
                                   relay_.name, refusal.explained());
      throw Refused(refusal);
    }
    beast::fields fields;
    fields.set(beast::field::host, host_field(upstream, relay_.tls ? 443 : 80));
    try {
      if (!keeps_own) co_await swap_credential(header, fields);
      co_await connect(upstream, relay_.tls ? &trust_ : nullptr);
    } catch (const sys::Error& error) {
      context_.connections.warn(sys::format("relay {}: {}", relay_.name, error.what()));
      throw;
    }
    co_return co_await exchange(request, target, std::move(fields));
  }

  Task<> swap_credential(beast::fields& given, beast::fields& added) {
    for (const char* name : credential_fields) given.erase(name);
    given.erase(relay_.header);
    if (!relay_.secret.exists()) co_return;
    const std::string secret = co_await relays_.secret(index_);
    std::string value = relay_.header_value;
    added.set(relay_.header, value.replace(value.find("{secret}"), std::string_view("{secret}").size(), secret));
  }

  Relays& relays_;
  uint32_t index_;
  const plan::Relay& relay_;
  asio::ssl::context& trust_;
};

}  // namespace

Relays::Relays(Context& context, ipc::Channel secret_fetcher)
    : context_(context), secret_fetcher_(std::move(secret_fetcher)) {
  for (const auto& relay : context.plan.relays) {
    auto& trust = trust_.emplace_back(asio::ssl::context::tls_client);
    SSL_CTX_set_min_proto_version(trust.native_handle(), TLS1_2_VERSION);
    ErrorCode error;
    if (!relay.ca_file.empty()) {
      trust.load_verify_file(relay.ca_file, error);
    } else if (relay.tls) {
      trust.set_default_verify_paths(error);
    }
    // With nothing to trust, each request fails verification.
    if (error) {
      context.connections.warn(
          sys::format("relay {}: cannot load the certificates {}: {}", relay.name, relay.ca_file, error.message()));
    }
  }
}

Task<> Relays::serve(Socket client, uint32_t relay) {
  return Forwarder::serve(
      std::make_unique<RelayConnection>(context_, std::move(client), *this, relay, trust_.at(relay)));
}

Task<std::string> Relays::secret(uint32_t relay) {
  // Each question has a channel of its own, since a secret command may take seconds.
  auto [ours, theirs] = ipc::Channel::pair();
  secret_fetcher_.send(ipc::GetSecret{relay}, std::vector<int>(1, theirs.fd()));
  theirs.close();
  Socket waiter(context_.io, http::protocol_of(AF_UNIX), sys::duplicate(ours.fd()).release());
  co_await waiter.async_wait(Socket::wait_read, asio::use_awaitable);
  auto answer = ours.receive();
  if (const auto* value = answer ? answer->as<ipc::SecretValue>() : nullptr) co_return value->text;
  const auto* failure = answer ? answer->as<ipc::Failure>() : nullptr;
  throw sys::Error(failure != nullptr ? failure->message : "the secret fetcher has ended");
}

}  // namespace hutch::gateway
