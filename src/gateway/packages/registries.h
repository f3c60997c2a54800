#pragma once

#include "gateway/packages/go_modules.h"
#include "gateway/proxy/forwarder.h"

namespace hutch::gateway {

// Serves installs from the registries that the plan lends.
class Registries {
 public:
  Registries(Context& context, Vault& vault) : context_(context), fetcher_(context, vault) {}

  // Nothing unless the gateway answers in that server's place: it is a registry, or one has pointed to it.
  [[nodiscard]] std::optional<plan::Endpoint> server_at(const std::string& host, uint16_t port) const;
  [[nodiscard]] std::vector<uint16_t> ports_of(const std::string& host) const;
  // The same for a new connection, for which the registries may first be asked where they keep their files.
  Task<bool> takes(std::string host, uint16_t port);
  void hear_new_rules() { fetcher_.drop_connections(); }

  // For a client that dialled such a server. `identity` is null if that speaks no TLS.
  Task<> serve_connection(asio::ssl::context* identity, Socket client, rules::HostPort place, std::string early_bytes);

  // Nothing if the request is for no registry, and otherwise whether the connection can take another.
  Task<std::optional<bool>> serve(Forwarder& connection, Forwarder::Request& request, const rules::HostPort& place);

 private:
  // One request that is part of an install.
  struct Visit {
    Forwarder& connection;
    Forwarder::Request& request;
    Link link;
    uint32_t registry = 0;
    Install install;
  };

  [[nodiscard]] bool find_install(Visit& visit) const;
  [[nodiscard]] bool is_under_cutoff(const plan::Endpoint& server) const;
  [[noreturn]] void refuse(const Forwarder::Request& request, const Link& link) const;
  void check_age(const Release& release) const;
  Task<bool> serve_install(Visit& visit);
  Task<bool> serve_listing(Visit& visit);
  Task<bool> serve_dated_module(Visit& visit);
  Task<std::optional<bool>> serve_download(Visit& visit);
  Task<bool> answer(Visit& visit, Fetcher::Page page);
  Task<bool> stream(Visit& visit);

  Context& context_;
  const plan::Packages& packages_ = context_.plan.packages;
  Fetcher fetcher_;
  Catalogue catalogue_{context_, fetcher_};
  GoModules modules_{context_, fetcher_, catalogue_};
};

}  // namespace hutch::gateway
