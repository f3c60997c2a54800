#include "gateway/packages/fetcher.h"

#include "gateway/credentials/scrubbing.h"
#include "gateway/packages/listings.h"
#include "http/base64.h"
#include "ipc/wire.h"
#include "sys/error.h"

namespace hutch::gateway {
namespace {

constexpr std::chrono::seconds registry_patience{120};

// Null if the server closed a connection that had been idle.
Task<std::unique_ptr<http::Parser<false>>> send_to_registry(UpstreamClient& server, std::string request, bool is_head) {
  const bool may_be_stale = std::exchange(server.was_used, true);
  auto response = std::make_unique<http::Parser<false>>();
  response->skip(is_head);
  try {
    const http::Deadline deadline(server.dialed.socket, registry_patience);
    co_await server.peer.send(request);
    const bool answered = co_await server.peer.read_header(*response);
    if (answered && response->get().result_int() >= 200) co_return response;
  } catch (const boost::system::system_error&) {
    if (!may_be_stale) throw;
  }
  if (!may_be_stale) throw sys::Error(server.place + " closed the connection without an answer");
  co_return nullptr;
}

bool is_redirect(const beast::response_header<>& header) {
  return header.result_int() / 100 == 3 && header.result() != beast::status::not_modified;
}

}  // namespace

Destination Fetcher::destination_of(const plan::Endpoint& server) const {
  return {.host = server.host,
          .port = server.port,
          .is_intercepted = true,
          .is_registry = context_.plan.packages.registry_at(server.host, server.port) != nullptr};
}

asio::ssl::context* Fetcher::trust_for(const plan::Endpoint& server) {
  if (!server.tls) return nullptr;
  if (trust_) return &*trust_;
  SSL_CTX_set_min_proto_version(trust_.emplace(asio::ssl::context::tls_client).native_handle(), TLS1_2_VERSION);
  ErrorCode ignored;  // With nothing to trust, each request fails verification.
  trust_->set_default_verify_paths(ignored);
  if (const std::string& more = context_.plan.packages.authorities; !more.empty())
    trust_->add_certificate_authority(asio::buffer(more), ignored);
  return &*trust_;
}

Strings Fetcher::secrets_of(uint32_t registry) const {
  return logins_.contains(registry) ? logins_.at(registry).secrets : Strings{};
}

// It is read again after a minute, since tokens such as CodeArtifact's expire during a run.
Task<std::string> Fetcher::authorization(uint32_t registry) {
  if (logins_.contains(registry) && Clock::now() < logins_.at(registry).until) co_return logins_.at(registry).header;
  const Vault::Result result = co_await vault_.run(Vault::Kind::registry_login, registry);
  plan::RegistryLogin given;
  ipc::WireReader reader(result.text);
  reader(given);
  if (given.is_base64) given.password = http::from_base64(given.password);
  std::string header = given.authorization;
  if (header.empty()) header = "Basic " + http::to_base64(given.user + ':' + given.password);
  if (header.size() > ipc::max_secret_bytes || !sys::is_plain_text(header))
    throw sys::Error("a registry's login must be one line of text, of at most 16 KiB");
  Strings secrets{header.substr(header.rfind(' ') + 1)};
  if (header.starts_with("Basic ")) {
    const std::string pair = http::from_base64(secrets[0]);
    const size_t colon = std::min(pair.find(':'), pair.size());
    // Some registries take a token as the user.
    const bool is_token = colon + Scrubber::least_secret_bytes >= pair.size();
    secrets.push_back(is_token ? pair.substr(0, colon) : pair.substr(colon + 1));
  }
  Login& login = logins_[registry];
  for (auto& secret : secrets) {
    if (!sys::contains(login.secrets, secret)) login.secrets.push_back(std::move(secret));
  }
  login.until = Clock::now() + std::chrono::minutes(1);
  co_return login.header = header;
}

void Fetcher::keep(std::unique_ptr<UpstreamClient> server, const Link& link) {
  constexpr size_t most_idle = 64;
  if (!server) return;
  if (idle_.size() == most_idle) idle_.erase(idle_.begin());
  idle_.emplace(link.server.text(), std::move(server));
}

Task<std::unique_ptr<UpstreamClient>> Fetcher::connect(const LoggedConnection& logged, plan::Endpoint server) {
  if (const auto* deny = context_.plan.rules.denying_rule(server.host, server.port)) {
    throw Refused({.reason = sys::format("the registry points to {}, and the rule {} denies that", server.authority(),
                                         deny->text())});
  }
  for (auto kept = idle_.extract(server.text()); kept; kept = idle_.extract(server.text())) {
    if (kept.mapped()->peer.is_idle()) co_return std::move(kept.mapped());
  }
  // So that the log has each host that was dialled.
  std::optional<LoggedConnection> detour;
  if (!server.is_at(logged->host, logged->port)) {
    detour.emplace(context_.connections, Via::relay, server.host, server.port);
    (*detour)->outcome = ConnectionOutcome::failed;
  }
  const Destination destination = destination_of(server);
  const LoggedConnection& entry = detour ? *detour : logged;
  auto opened = co_await UpstreamClient::open(context_, entry, destination, trust_for(server));
  if (detour) (*detour)->outcome = ConnectionOutcome::ok;
  opened->peer.patience = registry_patience;
  co_return opened;
}

Task<Fetcher::Opened> Fetcher::ask(const LoggedConnection& logged, const Order& order, std::string login) {
  Opened opened;
  opened.link = order.link;
  while (!opened.response) {
    opened.server = co_await connect(logged, order.link.server);
    beast::request_header<> head(order.fields);
    head.method(order.method);
    head.set(beast::field::host, order.link.server.authority());
    head.set(beast::field::user_agent, "hutch/" HUTCH_VERSION);
    if (!login.empty()) head.set(beast::field::authorization, login);
    const auto& outer = opened.server->dialed.speaks_to;
    head.target((outer ? order.link.server.text() : "") + order.link.path + order.link.query);
    if (outer && !outer->authorization().empty()) head.set(beast::field::proxy_authorization, outer->authorization());
    const std::string request = http::head_text(head);
    logged->sent += request.size();
    opened.response = co_await send_to_registry(*opened.server, request, order.method == beast::verb::head);
  }
  co_return opened;
}

Task<Fetcher::Opened> Fetcher::open(const LoggedConnection& logged, Order order) {
  const plan::Registry& registry = context_.plan.packages.registries.at(order.registry);
  for (size_t hops = 0; hops <= max_redirects; ++hops) {
    const bool is_own =
        hops == 0 ? order.link.server.is_same(registry.server) : order.link.within(registry).has_value();
    std::string login;
    if (is_own && registry.has_login) login = co_await authorization(order.registry);
    Opened opened = co_await ask(logged, order, login);
    if (!login.empty()) logged.count_use("registry " + registry.url());
    const auto& header = opened.response->get();
    if (header.result() == beast::status::unauthorized && is_own) {
      if (!login.empty()) logins_.at(order.registry).until = {};
      context_.connections.warn(
          sys::format("the registry {} {}; log in to it outside the sandbox, in your own settings", registry.url(),
                      login.empty() ? "wants a login" : "refused your login"));
    }
    if (!is_redirect(header)) co_return opened;
    auto next = order.link.follow(header[beast::field::location]);
    if (!next || (order.link.server.tls && !next->server.tls))
      throw sys::Error(order.link.server.authority() + " redirects to what is no URL, or from https to http");
    if (opened.response->is_done() && opened.response->keep_alive()) keep(std::move(opened.server), order.link);
    order.link = std::move(*next);
  }
  throw sys::Error(sys::format("{} redirects more than {} times", registry.url(), max_redirects));
}

Task<Fetcher::Page> Fetcher::read(const LoggedConnection& logged, Order order, bool is_urgent) {
  const uint32_t registry = order.registry;
  order.fields.set(beast::field::accept_encoding, "gzip");
  Opened opened = co_await open(logged, std::move(order));
  Page page;
  page.share = std::shared_ptr<size_t>(new size_t(0), [this](const size_t* bytes) {
    held_bytes_ -= *bytes;
    delete bytes;
  });
  const auto hold = [&](size_t bytes) {
    held_bytes_ += bytes - std::exchange(*page.share, bytes);
    if (bytes > max_listing_bytes)
      throw sys::Error("the registry's listing is over the limit of " + sys::size_text(max_listing_bytes));
    if (held_bytes_ > max_held_bytes && !is_urgent)
      throw http::BadMessage(503, "too many listings are on their way; try again");
  };
  auto& message = opened.response->get();
  while (!opened.response->is_done()) {
    co_await opened.server->peer.read_more(*opened.response);
    hold(message.body().size());
  }
  if (opened.response->keep_alive()) keep(std::move(opened.server), opened.link);
  const std::string_view bytes = http::text_of(message.body());
  const std::string coding = sys::lowercase(message[beast::field::content_encoding]);
  if (!sys::is_one_of(coding, {"", "identity", "gzip"}))
    throw sys::Error("the registry's listing has an unknown encoding");
  page.body = coding == "gzip" && !bytes.empty() ? inflated(bytes, max_listing_bytes) : std::string(bytes);
  hold(page.body.size());
  logged->received += bytes.size();
  page.body = Scrubber(secrets_of(registry)).scrubbed(std::move(page.body));
  page.status = message.result_int();
  page.fields = static_cast<beast::fields&>(message);
  page.link = std::move(opened.link);
  co_return page;
}

}  // namespace hutch::gateway
