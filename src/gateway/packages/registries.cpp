#include "gateway/packages/registries.h"

#include <algorithm>

#include "sys/error.h"

namespace hutch::gateway {
namespace {

class RegistryConnection : public Forwarder {
 public:
  RegistryConnection(Context& context, Registries& registries, asio::ssl::context* identity, Socket client,
                     rules::HostPort place, std::string early_bytes)
      : Forwarder(context, std::move(client), Via::relay),
        registries_(registries),
        identity_(identity),
        place_(std::move(place)),
        early_bytes_(std::move(early_bytes)) {
    logged_.aim_at(place_.host, place_.port);
    logged_->needs_host_rule = false;
  }

 private:
  Task<bool> greet() override {
    if (identity_ == nullptr) {
      client_.put_back(early_bytes_);
      co_return true;
    }
    try {
      co_await client_.accept_tls(*identity_, std::move(early_bytes_));
      co_return true;
    } catch (const boost::system::system_error& error) {
      logged_->outcome = ConnectionOutcome::failed;
      if (std::string_view(error.what()).find("alert") != std::string_view::npos) {
        context_.connections.warn(sys::format(
            "a client of {} would not take the run's certificate; if it started before --packages was granted, run it "
            "again, and otherwise point its own setting for authorities at $SSL_CERT_FILE",
            place_.host));
      }
    }
    co_return false;
  }

  Task<bool> handle(Request& request) override {
    const auto goes_on = co_await registries_.serve(*this, request, place_);
    if (!goes_on) throw http::BadMessage(503, "the rules for this host have changed; try again");
    co_return *goes_on;
  }

  Registries& registries_;
  asio::ssl::context* identity_;
  rules::HostPort place_;
  std::string early_bytes_;
};

// The few fields of the command's that a registry gets, and only if they are short.
beast::fields short_fields(const beast::fields& given, std::initializer_list<beast::field> names) {
  constexpr size_t most_bytes = 128;
  beast::fields passed;
  for (const auto name : names) {
    if (!given[name].empty() && given[name].size() <= most_bytes) passed.set(name, given[name]);
  }
  return passed;
}

bool field_holds(const beast::fields& fields, beast::field name, std::string_view part) {
  return std::string_view(fields[name]).find(part) != std::string_view::npos;
}

}  // namespace

std::optional<plan::Endpoint> Registries::server_at(const std::string& host, uint16_t port) const {
  if (packages_.registries.empty() || context_.plan.rules.denying_rule(host, port) != nullptr) return std::nullopt;
  if (const plan::Registry* registry = packages_.registry_at(host, port)) return registry->server;
  for (const auto& server : catalogue_.download_hosts()) {
    if (server.is_at(host, port) && (packages_.before || !context_.plan.opens(server))) return server;
  }
  // A rule for a host opens both of the usual ports, and the other may have the same files.
  if (!packages_.before || (port != 80 && port != 443)) return std::nullopt;
  const plan::Endpoint twin{port == 80, host, static_cast<uint16_t>(port == 80 ? 443 : 80)};
  const auto is_twin = [&](const plan::Endpoint& server) { return server.is_same(twin); };
  const bool has_files = std::ranges::any_of(catalogue_.download_hosts(), is_twin) ||
                         std::ranges::any_of(packages_.registries, is_twin, &plan::Registry::server);
  return has_files && is_under_cutoff(twin) ? std::optional(plan::Endpoint{port == 443, host, port}) : std::nullopt;
}

std::vector<uint16_t> Registries::ports_of(const std::string& host) const {
  std::vector<plan::Endpoint> servers = catalogue_.download_hosts();
  for (const auto& registry : packages_.registries) servers.push_back(registry.server);
  std::vector<uint16_t> ports;
  for (const auto& server : servers) {
    if (server.host == host && server_at(host, server.port)) ports.push_back(server.port);
  }
  return ports;
}

Task<bool> Registries::takes(std::string host, uint16_t port) {
  if (packages_.registries.empty()) co_return false;
  const auto refusal = context_.plan.rules.check_host(host, port);
  const bool may_matter =
      refusal ? refusal->missing == rules::Refusal::Missing::host && !context_.connections.is_quiet(host, port)
              : packages_.before.has_value();
  if (may_matter && !server_at(host, port)) co_await catalogue_.find_download_hosts();
  co_return server_at(host, port).has_value();
}

Task<> Registries::serve_connection(asio::ssl::context* identity, Socket client, rules::HostPort place,
                                    std::string early_bytes) {
  return Forwarder::serve(std::make_unique<RegistryConnection>(context_, *this, identity, std::move(client),
                                                               std::move(place), std::move(early_bytes)));
}

// Of the registries that hold the path, the innermost decides.
bool Registries::find_install(Visit& visit) const {
  size_t longest = 0;
  for (uint32_t index = 0; index < packages_.registries.size(); ++index) {
    const plan::Registry& registry = packages_.registries[index];
    const auto rest = registry.path.size() > longest ? visit.link.within(registry) : std::nullopt;
    auto install = rest ? install_at(registry.ecosystem, *rest, visit.link.query) : std::nullopt;
    if (!install) continue;
    longest = registry.path.size();
    visit.registry = index;
    visit.install = std::move(*install);
  }
  if (longest == 0) return false;
  const plan::Registry& registry = packages_.registries[visit.registry];
  visit.link.path = Link::below(registry, visit.link.within(registry).value()).path;
  visit.link.server = registry.server;
  return true;
}

// A server may have other ways to the same files, so there nothing but an install passes.
bool Registries::is_under_cutoff(const plan::Endpoint& server) const {
  const auto is_dated = [&](const plan::Registry& one) {
    return one.server.is_same(server) && plan::has_dates(one.ecosystem);
  };
  return packages_.before && (packages_.registry_at(server.host, server.port) == nullptr ||
                              std::ranges::any_of(packages_.registries, is_dated));
}

void Registries::refuse(const Forwarder::Request& request, const Link& link) const {
  const std::string what =
      sys::format("{} {}", std::string_view(request.get().method_string()).substr(0, 20), link.path.substr(0, 200));
  // npm asks at each install, and goes on without an answer.
  const bool is_audit = link.path.find("/-/npm/v1/security/") != std::string::npos;
  if (is_under_cutoff(link.server)) {
    throw Refused({.reason = sys::format("--packages-before permits only installs there, and {} is none", what)},
                  is_audit);
  }
  rules::Refusal refusal =
      context_.plan.rules.check_host(link.server.is_localhost() ? "localhost" : link.server.host, link.server.port)
          .value_or(rules::Refusal{});
  refusal.reason = sys::format("--packages permits only installs, and {} is none", what);
  throw Refused(refusal, is_audit);
}

void Registries::check_age(const Release& release) const {
  if (release.exists_before(packages_.before)) return;
  const std::string name = release.name.substr(0, 200);
  if (!release.date)
    throw Refused({.reason = sys::format("the registry gives no date for {}, so --packages-before refuses it", name)});
  throw Refused({.reason = sys::format("{} is from {}, and --packages-before ends at {}", name,
                                       plan::time_text(*release.date), plan::time_text(*packages_.before))});
}

Task<std::optional<bool>> Registries::serve(Forwarder& connection, Forwarder::Request& request,
                                            const rules::HostPort& place) {
  const auto server = server_at(place.host, place.port);
  if (!server) co_return std::nullopt;
  const auto& header = request.get();
  if (!header.target().starts_with('/')) throw http::BadMessage(400, "the request's target must be a path");
  Visit visit{connection, request, Link::at(*server, header.target())};
  const bool is_open = context_.plan.opens(*server);
  const bool is_read =
      (header.method() == beast::verb::get || header.method() == beast::verb::head) && request.is_done();
  if (is_read && find_install(visit)) {
    const bool keeps_own_login = is_open && !packages_.before && header.count(beast::field::authorization) > 0 &&
                                 !packages_.registries[visit.registry].has_login;
    if (!keeps_own_login) co_return co_await serve_install(visit);
  } else if (is_read) {
    const auto goes_on = co_await serve_download(visit);
    if (goes_on) co_return goes_on;
  }
  const bool is_shared = server->tls && context_.plan.intercepts(place.host, place.port);
  if (is_under_cutoff(*server) || (!is_open && !is_shared)) refuse(request, visit.link);
  if (is_shared) co_return std::nullopt;
  connection.logged()->needs_host_rule = true;
  const Destination destination = fetcher_.destination_of(*server);
  co_return co_await connection.pass_on(request, destination, fetcher_.trust_for(*server));
}

Task<bool> Registries::serve_install(Visit& visit) {
  using enum Install::Kind;
  const plan::Registry& registry = packages_.registries.at(visit.registry);
  const Install::Kind kind = visit.install.kind;
  if (packages_.before && !plan::has_dates(registry.ecosystem)) {
    throw Refused(
        {.reason = sys::format("{} does not date its versions, so --packages-before refuses them all", registry.url()),
         .fix = "--packages, without --packages-before"});
  }
  if (packages_.before && visit.install.may_tell_of_any) refuse(visit.request, visit.link);
  if (kind == settings) {
    Fetcher::Page page = co_await catalogue_.cargo_settings(visit.connection.logged(), visit.registry);
    co_return co_await answer(visit, std::move(page));
  }
  const bool is_go = registry.ecosystem == plan::Ecosystem::go;
  if (kind == unversioned || (!packages_.before && (is_go || kind != listing))) co_return co_await stream(visit);
  if (is_go) co_return co_await serve_dated_module(visit);
  if (kind != file) co_return co_await serve_listing(visit);
  const auto goes_on = co_await serve_download(visit);
  if (goes_on) co_return *goes_on;
  throw Refused({.reason = sys::format("the registry does not list {}, so --packages-before has no date for it",
                                       visit.link.path.substr(0, 200))});
}

Task<bool> Registries::serve_listing(Visit& visit) {
  const auto& header = visit.request.get();
  Catalogue::Wish wish;
  wish.wants_json = field_holds(header, beast::field::accept, "v1+json");
  wish.conditions = short_fields(header, {beast::field::if_none_match, beast::field::if_modified_since});
  Fetcher::Page page =
      co_await catalogue_.listing(visit.connection.logged(), visit.registry, visit.install.package, std::move(wish));
  if (page.status == 200 && visit.install.kind != Install::Kind::listing) {
    page.body =
        visit.install.kind == Install::Kind::tags ? tags_in(page.body) : manifest_in(page.body, visit.install.version);
    if (page.body.empty()) page.status = 404;
  }
  co_return co_await answer(visit, std::move(page));
}

Task<bool> Registries::serve_dated_module(Visit& visit) {
  const LoggedConnection& logged = visit.connection.logged();
  const Install& install = visit.install;
  if (install.kind == Install::Kind::listing) {
    Fetcher::Page page = co_await modules_.list(logged, visit.registry, install.package);
    co_return co_await answer(visit, std::move(page));
  }
  GoModules::Resolved resolved = co_await modules_.resolve(logged, visit.registry, install.package, install.version);
  if (resolved.page.status == 200) check_age(resolved.release);
  if (resolved.page.status != 200 || install.kind == Install::Kind::manifest)
    co_return co_await answer(visit, std::move(resolved.page));
  // A branch could move between the two requests.
  if (resolved.version != install.version) refuse(visit.request, visit.link);
  co_return co_await stream(visit);
}

// The registry's own link is fetched, so that no query of the command's goes along.
Task<std::optional<bool>> Registries::serve_download(Visit& visit) {
  const auto download = co_await catalogue_.find(visit.connection.logged(), visit.link);
  if (!download) co_return std::nullopt;
  check_age(download->release);
  visit.registry = download->registry;
  visit.link = download->link;
  co_return co_await stream(visit);
}

Task<bool> Registries::answer(Visit& visit, Fetcher::Page page) {
  using enum beast::field;
  visit.connection.withhold(visit.request, fetcher_.secrets_of(visit.registry));
  UpstreamAnswer whole{page.status, std::move(page.body),
                       page.fields.count(content_type) > 0 ? page.fields[content_type] : "text/plain"};
  beast::fields fields = short_fields(page.fields, {etag, last_modified, cache_control, vary, retry_after});
  co_return co_await visit.connection.reply(visit.request, std::move(whole), std::move(fields));
}

Task<bool> Registries::stream(Visit& visit) {
  using enum beast::field;
  const auto& header = visit.request.get();
  Fetcher::Order order{visit.registry, visit.link, header.method()};
  // A part of an answer, or a compressed one, can't be searched for the login.
  const bool has_login = packages_.registries.at(visit.registry).has_login;
  order.fields = short_fields(header, {if_none_match, if_modified_since});
  if (const std::string part = header[range]; !has_login && part.size() < 48 && part.starts_with("bytes=") &&
                                              part.find_first_not_of("0123456789-", 6) == std::string::npos)
    order.fields.set(range, part);
  order.fields.set(accept, "*/*");
  order.fields.set(accept_encoding, !has_login && field_holds(header, accept_encoding, "gzip") ? "gzip" : "identity");
  Fetcher::Opened opened = co_await fetcher_.open(visit.connection.logged(), std::move(order));
  auto& response = opened.response->get();
  // Most files are small, and a client spends less on one that comes in one piece.
  constexpr uint64_t most_whole_bytes = 256 << 10;
  const bool is_small = opened.response->content_length().value_or(UINT64_MAX) <= most_whole_bytes &&
                        response.count(content_encoding) == 0;
  while (is_small && !opened.response->is_done()) co_await opened.server->peer.read_more(*opened.response);
  for (const auto name : {set_cookie, www_authenticate, alt_svc}) response.erase(name);
  if (has_login) {
    response.erase(accept_ranges);
    visit.connection.withhold(visit.request, fetcher_.secrets_of(visit.registry));
  }
  const bool goes_on = co_await visit.connection.pass_response_from(opened.server, visit.request, *opened.response);
  fetcher_.keep(std::move(opened.server), opened.link);
  co_return goes_on;
}

}  // namespace hutch::gateway
