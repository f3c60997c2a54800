#include "gateway/relay.h"

#include <algorithm>

#include "gateway/forwarder.h"
#include "sys/error.h"

namespace hutch::gateway {
namespace {

// Credentials of the caller's own, and fields that make some servers act on another route.
constexpr std::array stripped_fields{
    "authorization",    "x-api-key",         "api-key",        "x-goog-api-key",
    "x-auth-token",     "private-token",     "cookie",         "x-http-method-override",
    "x-http-method",    "x-method-override", "x-original-url", "x-rewrite-url",
    "x-forwarded-host", "forwarded"};

class RelayConnection : public Forwarder {
 public:
  RelayConnection(Context& context, Socket client, Relays& relays, uint32_t index, asio::ssl::context& trust)
      : Forwarder(context, std::move(client), "relay"),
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
    const auto path = protocol::normal_request_path(target.substr(0, query));
    if (!path)
      throw BadMessage(400, "the request's path is ambiguous; remove escaped slashes, semicolons and the like");
    if (std::ranges::none_of(relay_.routes, [&](const auto& route) { return route.matches(method, *path); })) {
      throw Refused({.reason = std::string(method.substr(0, 20)) + " " + path->substr(0, 200) +
                               " is not among the routes of relay " + relay_.name});
    }
    return relay_.base_path + *path + std::string(target.substr(query));
  }

  Task<bool> handle(Parser<true>& request) override {
    visit_.aim_at(relay_.host, relay_.port);
    auto& header = request.get();
    const std::string target = permitted_target(header.method_string(), header.target());
    for (const char* name : stripped_fields) header.erase(name);
    header.erase(relay_.header);

    const Destination upstream{.host = relay_.host, .port = relay_.port, .from_profile = true};
    std::string value = relay_.header_value;
    try {
      const std::string secret = co_await relays_.secret(index_);
      value.replace(value.find("{secret}"), std::string_view("{secret}").size(), secret);
      co_await connect(upstream, relay_.tls ? &trust_ : nullptr);
    } catch (const sys::Error& error) {
      context_.journal.warn("relay " + relay_.name + ": " + error.what());
      throw;
    }
    const std::string fields =
        "Host: " + host_field(upstream, relay_.tls ? 443 : 80) + "\r\n" + relay_.header + ": " + value + "\r\n";
    co_return co_await exchange(request, target, fields);
  }

  Relays& relays_;
  uint32_t index_;
  const protocol::Relay& relay_;
  asio::ssl::context& trust_;
};

}  // namespace

Relays::Relays(Context& context, protocol::Channel secret_keeper)
    : context_(context), secret_keeper_(std::move(secret_keeper)) {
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
      context.journal.warn("relay " + relay.name + ": cannot load the certificates " + relay.ca_file + ": " +
                           error.message());
    }
  }
}

Task<> Relays::serve(Socket client, uint32_t relay) {
  return Forwarder::serve(
      std::make_unique<RelayConnection>(context_, std::move(client), *this, relay, trust_.at(relay)));
}

Task<std::string> Relays::secret(uint32_t relay) {
  if (!asker_) asker_ = std::make_unique<asio::thread_pool>(1);  // Late, so that its thread is born confined.
  return asio::co_spawn(*asker_, ask_keeper(relay), asio::use_awaitable);
}

Task<std::string> Relays::ask_keeper(uint32_t relay) {
  secret_keeper_.send(protocol::GetSecret{relay});
  auto answer = secret_keeper_.receive();
  if (const auto* value = answer ? answer->as<protocol::SecretValue>() : nullptr) co_return value->text;
  const auto* failure = answer ? answer->as<protocol::Failure>() : nullptr;
  throw sys::Error(failure != nullptr ? failure->message : "the keeper of secrets has ended");
}

}  // namespace hutch::gateway
