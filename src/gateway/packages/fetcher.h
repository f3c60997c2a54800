#pragma once

#include "gateway/credentials/vault.h"
#include "gateway/packages/links.h"
#include "gateway/proxy/upstream.h"

namespace hutch::gateway {

// Makes the gateway's own requests to registries. Nothing of the command's is in them but what a caller puts there.
class Fetcher {
 public:
  struct Order {
    uint32_t registry = 0;
    Link link;
    beast::verb method = beast::verb::get;
    beast::fields fields;
  };

  // A response whose body is still to be read.
  struct Opened {
    std::unique_ptr<UpstreamClient> server;
    std::unique_ptr<http::Parser<false>> response;
    Link link;  // After any redirects.
  };

  // A whole one, inflated and without the login.
  struct Page {
    unsigned status = 0;
    beast::fields fields;
    std::string body;
    Link link;
    std::shared_ptr<size_t> share;  // Of the bytes that all pages may take together.
  };

  static constexpr size_t max_redirects = 5;
  static constexpr size_t max_held_bytes = size_t{512} << 20;

  Fetcher(Context& context, Vault& vault) : context_(context), vault_(vault) {}

  // It follows redirects. The login goes to the order's link if that is on the registry's server, and after that only
  // below the registry's path.
  Task<Opened> open(const LoggedConnection& logged, Order order);
  // A page that must not fail for want of room `is_urgent`.
  Task<Page> read(const LoggedConnection& logged, Order order, bool is_urgent = false);
  // For the next request, if it is still there.
  void keep(std::unique_ptr<UpstreamClient> server, const Link& link);
  void drop_connections() { idle_.clear(); }

  // What must not come back from a registry that has been asked.
  [[nodiscard]] Strings secrets_of(uint32_t registry) const;
  [[nodiscard]] Destination destination_of(const plan::Endpoint& server) const;
  asio::ssl::context* trust_for(const plan::Endpoint& server);

 private:
  struct Login {
    std::string header;
    Strings secrets;
    Clock::time_point until;
  };

  Task<std::string> authorization(uint32_t registry);
  Task<std::unique_ptr<UpstreamClient>> connect(const LoggedConnection& logged, plan::Endpoint server);
  Task<Opened> ask(const LoggedConnection& logged, const Order& order, std::string login);

  Context& context_;
  Vault& vault_;
  std::optional<asio::ssl::context> trust_;
  std::map<uint32_t, Login> logins_;
  std::multimap<std::string, std::unique_ptr<UpstreamClient>> idle_;
  size_t held_bytes_ = 0;
};

}  // namespace hutch::gateway
