#include "gateway/credentials/vault.h"

#include "sys/error.h"

namespace hutch::gateway {

Vault::Vault(Context& context, ipc::BrokerChannel broker) : context_(context), broker_(std::move(broker)) {
  for (const auto& relay : context.plan.relays) {
    if (relay.tls) load_trust(relay.ca_file);
  }
  if (!context.plan.servers.empty()) load_trust({});
  if (!context.plan.lending.remotes.empty()) load_trust(context.plan.lending.git_ca_file);
}

void Vault::load_trust(const sys::Path& ca_file) {
  const auto [entry, is_new] = trust_.try_emplace(ca_file, asio::ssl::context::tls_client);
  if (!is_new) return;
  asio::ssl::context& trust = entry->second;
  SSL_CTX_set_min_proto_version(trust.native_handle(), TLS1_2_VERSION);
  ErrorCode error;
  if (ca_file.empty()) {
    trust.set_default_verify_paths(error);
  } else {
    trust.load_verify_file(ca_file, error);
  }
  // With nothing to trust, each request fails verification.
  if (error) context_.connections.warn(sys::format("cannot load the certificates {}: {}", ca_file, error.message()));
}

void Vault::take_broker(ipc::BrokerChannel broker, const ipc::NewBroker& order) {
  load_trust({});  // For a new MCP server. The system's are still in reach.
  earlier_brokers_.push_back(std::exchange(broker_, std::move(broker)));
  asio::ssl::context& trust = trust_.try_emplace(order.ca_file, asio::ssl::context::tls_client).first->second;
  SSL_CTX_set_min_proto_version(trust.native_handle(), TLS1_2_VERSION);
  ErrorCode ignored;  // With nothing to trust, each request fails verification.
  if (order.ca_file.empty()) trust.set_default_verify_paths(ignored);
  if (!order.authorities.empty()) trust.add_certificate_authority(asio::buffer(order.authorities), ignored);
}

asio::ssl::context& Vault::trust(const sys::Path& ca_file) { return trust_.at(ca_file); }

ipc::AnswerChannel Vault::begin(const ipc::Errand& errand, int stream) const {
  // Each errand has a channel of its own, since a command may take seconds.
  auto [ours, theirs] = ipc::AnswerChannel::pair();
  broker_.send(errand, stream >= 0 ? std::vector{theirs.fd(), stream} : std::vector<int>(1, theirs.fd()));
  return std::move(ours);
}

Task<Vault::Result> Vault::finish(ipc::AnswerChannel answer) const {
  Socket waiter(context_.io, http::protocol_of(AF_UNIX), sys::duplicate(answer.fd()).release());
  co_await waiter.async_wait(Socket::wait_read, asio::use_awaitable);
  auto news = answer.receive();
  auto* done = news ? news->as<ipc::Done>() : nullptr;
  const auto* failure = news ? news->as<ipc::Failure>() : nullptr;
  if (done == nullptr)
    throw sys::Error(failure != nullptr ? failure->message : "the helper that holds the secrets has ended");
  Result result{std::move(*done), news->descriptors.empty() ? sys::Fd() : std::move(news->descriptors[0])};
  co_return result;
}

Task<Vault::Result> Vault::run(Kind kind, uint32_t index, std::string text) const {
  return finish(begin({kind, index, std::move(text)}));
}

Task<std::string> Vault::secret(uint32_t relay, std::string extra) {
  if (extra.empty() && given_.contains(relay)) co_return given_.at(relay);
  if (const Kept& kept = kept_[relay][extra]; Clock::now() < kept.until) co_return kept.secret;
  const Result result = co_await run(Kind::secret, relay, extra);
  const plan::Relay& planned = context_.plan.relays.at(relay);
  const plan::Secret& source = *planned.secret_of(extra);
  if (!source.variable.empty() || ((planned.intercepts || planned.leads_to_model) && !source.command.empty()))
    kept_[relay][extra] = {result.text, Clock::now() + std::chrono::minutes(1)};
  co_return result.text;
}

}  // namespace hutch::gateway
