#include "gateway/mcp/relay.h"

#include <algorithm>

#include "gateway/credentials/tokens.h"
#include "gateway/mcp/messages.h"
#include "gateway/proxy/forwarder.h"
#include "http/base64.h"
#include "sys/error.h"

namespace hutch::gateway {
namespace {

// At a 401 or 403, agents begin a login of their own inside, and remember that for later runs.
constexpr unsigned status_unusable = 424;

bool is_for_mcp(std::string_view field) {
  const std::string name = sys::lowercase(field);
  return name.starts_with("mcp-") || sys::is_one_of(name, {"accept", "content-type", "last-event-id", "user-agent",
                                                           "traceparent", "connection", "expect"});
}

class McpConnection : public Forwarder {
 public:
  McpConnection(Context& context, Socket client, McpRelay& relay, Vault& vault)
      : Forwarder(context, std::move(client), Via::relay), relay_(relay), vault_(vault) {}

 private:
  // A page in a browser inside must not reach this by a name of its own.
  static void check_is_local(const beast::fields& fields) {
    const auto is_ours = [](const std::string& place) {
      return place == sys::format("127.0.0.1:{}", plan::mcp_port) ||
             place == sys::format("localhost:{}", plan::mcp_port);
    };
    const std::string origin = fields[beast::field::origin];
    if (!is_ours(fields[beast::field::host]) || (!origin.empty() && !is_ours(origin.substr(origin.find("//") + 2))))
      throw http::BadMessage(403, "the relay of MCP servers answers only at its own address");
  }

  // Returns the endpoint that the target names, if it names one.
  std::optional<WebUrl> find_server(const beast::request_header<>& header) {
    check_is_local(header);
    const std::string target = header.target();
    const Strings parts = sys::split(target.substr(0, target.find('?')), '/');
    const auto& servers = context_.plan.servers;
    index_ = std::ranges::find(servers, parts.empty() ? "" : parts[0], &plan::RemoteServer::key) - servers.begin();
    const WebUrl* endpoint =
        parts.size() == 2 ? relay_.endpoint(index_, sys::parse_number<size_t>(parts[1]).value_or(0)) : nullptr;
    if (index_ == servers.size() || (parts.size() > 1 && endpoint == nullptr))
      throw http::BadMessage(404, "there is no such MCP server");
    const beast::verb method = header.method();
    if (method != beast::verb::post && method != beast::verb::get && method != beast::verb::delete_)
      throw http::BadMessage(405, "an MCP server takes only GET, POST and DELETE");
    logged_.aim_at(server().host, server().port);
    logged_->needs_host_rule = false;
    return endpoint != nullptr ? std::optional(*endpoint) : std::nullopt;
  }

  [[nodiscard]] const plan::RemoteServer& server() const { return context_.plan.servers.at(index_); }

  // Nothing if it may pass.
  std::optional<UpstreamAnswer> judge(Request& request, bool answers_on_stream) const {
    auto& header = request.get();
    for (auto field = header.begin(); field != header.end();)
      field = is_for_mcp(field->name_string()) ? std::next(field) : header.erase(field);
    const McpFilter filter(server().name, server().tools, {});
    if (!filter.limits_tools() || header.body().size() == 0) return std::nullopt;
    std::string message(http::text_of(header.body()));
    if (auto refusal = filter.refusal_of(message))
      return UpstreamAnswer{answers_on_stream ? 400U : 200U, std::move(*refusal)};
    header.set(beast::field::content_type, "application/json");  // In no other character set.
    return std::nullopt;
  }

  Task<bool> handle(Request& request) override {
    const std::optional<WebUrl> endpoint = find_server(request.get());
    co_await read_whole(request, max_mcp_message_bytes);
    if (auto refusal = judge(request, endpoint.has_value())) co_return co_await reply(request, std::move(*refusal));
    try {
      co_return co_await relay(request, endpoint);
    } catch (const sys::Error& error) {
      const std::string text = sys::format("the MCP server {}: {}", server().name, error.what());
      context_.connections.warn(text);
      throw http::BadMessage(error.code() == EACCES ? status_unusable : 502, text);
    }
  }

  Task<bool> relay(Request& request, std::optional<WebUrl> endpoint) {
    constexpr int most_redirects = 3;
    McpRelay::Access access = co_await relay_.access_to(index_, "");
    WebUrl url = endpoint.value_or(access.url);
    bool has_doubted = false;
    for (int redirects = 0;;) {
      const auto response = co_await send(request, url, access);
      const unsigned status = response->get().result_int();
      if (status != 401 && status != 403 && (status / 100 != 3 || status == 304))
        co_return co_await pass_answer(request, *response, url, access.secrets);
      disconnect();
      if (status / 100 == 3) {
        url = redirected(url, response->get(), ++redirects > most_redirects);
        continue;
      }
      const std::string used = access.headers[beast::field::authorization];
      if (status == 401 && !std::exchange(has_doubted, true)) {
        // Not in the co_await, where g++ 12 frees it twice.
        const std::string doubted = used.empty() ? "none" : used;
        access = co_await relay_.access_to(index_, doubted);
        if (used != access.headers[beast::field::authorization]) continue;
      }
      const std::string scope = challenge_parameter(response->get()[beast::field::www_authenticate], "scope");
      if (!scope.empty()) co_await relay_.note_wanted_scope(index_, scope);
      throw sys::Error(sys::format("it refused {} (status {}); check its headers, or run outside: hutch login --mcp {}",
                                   used.empty() ? "a request without a login" : "the login", status, server().name),
                       EACCES);
    }
  }

  // Many servers add or drop a final slash this way. Behind a proxy, they may name the wrong scheme.
  static WebUrl redirected(const WebUrl& from, const beast::response_header<>& answer, bool is_too_many) {
    const WebUrl to = WebUrl::parse(answer[beast::field::location], &from);
    if (is_too_many || to.place.host != from.place.host ||
        (to.uses_tls() == from.uses_tls() && !to.has_origin_of(from)))
      throw sys::Error(sys::format("it redirects to {}; put its new URL in your settings", to.origin()));
    return WebUrl::parse(from.origin() + to.target());
  }

  Task<std::unique_ptr<Response>> send(Request& request, const WebUrl& url, const McpRelay::Access& access) {
    beast::fields fields = access.headers;
    for (const auto& field : fields) request.get().erase(field.name_string());
    fields.set(beast::field::host, host_field(server().host, server().port, server().tls ? 443 : 80));
    fields.set(beast::field::accept_encoding, "identity");
    const Destination destination{.host = server().host, .port = server().port, .from_profile = true};
    co_await connect(destination, server().tls ? &vault_.trust(sys::Path()) : nullptr);
    if (!access.secrets.empty()) logged_.count_use("MCP server " + server().name);
    co_return co_await ask(request, url.target(), std::move(fields));
  }

  http::Filter filter_for(const std::string& type, const WebUrl& url, const McpFilter& filter) {
    if (!type.starts_with("text/event-stream")) {
      return [&filter, whole = std::string()](std::string_view bytes, bool is_last) mutable {
        whole += bytes;
        if (whole.size() > max_mcp_message_bytes) throw sys::Error("an answer is over the limit of 64 MiB");
        return is_last ? filter.shown(std::move(whole)) : "";
      };
    }
    return EventFilter(filter.scrubber, [this, &filter, &url](const std::string& event, std::string data) {
      if (event != "endpoint") return filter.shown(std::move(data));
      WebUrl endpoint = WebUrl::parse(data, &url);
      if (!endpoint.has_origin_of(url))
        throw sys::Error("it names an endpoint on another server, " + endpoint.origin());
      return sys::format("/{}/{}", server().key, relay_.add_endpoint(index_, std::move(endpoint)));
    });
  }

  Task<bool> pass_answer(Request& request, Response& response, const WebUrl& url, const Strings& secrets) {
    const McpFilter filter(server().name, server().tools, secrets);
    const auto& given = response.get();
    if (!response.is_done() && !sys::is_one_of(given[beast::field::content_encoding], {"", "identity"}))
      throw sys::Error("it compressed its answer unasked, so that can't be searched for the secret");
    beast::response_header<> head;
    head.result(given.result_int());
    for (const auto& field : given) {
      const std::string name = sys::lowercase(field.name_string());
      if (name.starts_with("mcp-") || sys::is_one_of(name, {"content-type", "retry-after", "allow", "cache-control"}))
        head.insert(field.name_string(), field.value());
    }
    const bool has_body = !response.is_done();
    head.set(has_body ? beast::field::transfer_encoding : beast::field::content_length, has_body ? "chunked" : "0");
    std::string text = filter.scrubber.scrubbed(http::head_text(head));
    http::Filter rewrite = filter_for(sys::lowercase(given[beast::field::content_type]), url, filter);
    answering_ = true;
    co_await server_->peer.pass_body(response, client_, has_body, logged_->received, std::move(rewrite),
                                     std::move(text));
    if (!response.keep_alive()) disconnect();
    co_return request.keep_alive();
  }

  McpRelay& relay_;
  Vault& vault_;
  uint32_t index_ = 0;
};

McpRelay::Access access_in(const json::object& given, const plan::RemoteServer& server) {
  McpRelay::Access access{.url = WebUrl::parse(text_at(given, "url")),
                          .secrets = plan::strings_of(given.at("secrets"))};
  const WebUrl& url = access.url;
  if (url.place.host != server.host || url.place.port != server.port || url.uses_tls() != server.tls)
    throw sys::Error("its URL leads to another host than the plan has; write the host in your settings");
  if (url.url.has_userinfo()) {
    access.secrets.push_back(http::to_base64(url.url.user() + ":" + url.url.password()));
    access.headers.set(beast::field::authorization, "Basic " + access.secrets.back());
  }
  for (const auto& header : object_at(given, "headers")) {
    if (!sys::is_one_of(header.key(), {"content-length", "transfer-encoding"}))
      access.headers.set(header.key(), header.value().as_string());
  }
  return access;
}

}  // namespace

Task<> McpRelay::serve(Socket client) {
  return Forwarder::serve(std::make_unique<McpConnection>(context_, std::move(client), *this, vault_));
}

Task<Vault::Result> McpRelay::run(Vault::Kind kind, uint32_t server, std::string text) const {
  return vault_.finish(vault_.begin({.kind = kind, .index = server, .text = std::move(text), .is_for_server = true}));
}

Task<McpRelay::Access> McpRelay::settings_of(uint32_t server, bool anew) {
  if (anew || Clock::now() >= kept_[server].until) {
    const Vault::Result result = co_await run(Vault::Kind::secret, server);
    Access access = access_in(object_in(result.text), context_.plan.servers.at(server));
    kept_[server] = {std::move(access), Clock::now() + std::chrono::minutes(1)};
  }
  co_return kept_[server].access;
}

Task<McpRelay::Access> McpRelay::access_to(uint32_t server, std::string doubted) {
  Access access = co_await settings_of(server, !doubted.empty());
  if (access.headers.count(beast::field::authorization) > 0) co_return access;
  const std::string token = co_await token_of(server, doubted.substr(doubted.find(' ') + 1));
  if (token.empty()) co_return access;
  access.headers.set(beast::field::authorization, "Bearer " + token);
  access.secrets.push_back(token);
  co_return access;
}

// Read for each request, so that a login, a logout or another run's renewal counts at once.
Task<std::string> McpRelay::token_of(uint32_t server, std::string doubted) {
  if (Clock::now() < next_early_renewal_[server]) doubted.clear();
  Vault::Result stored = co_await run(Vault::Kind::read_login, server);
  json::object login = object_in(stored.text);
  if (is_due_for_renewal(login, doubted)) {
    stored = co_await run(Vault::Kind::lock_login, server);
    login = object_in(stored.text);
    if (is_due_for_renewal(login, doubted)) login = co_await renew(server, login);
  }
  co_return text_at(login, "access_token");
}

Task<json::object> McpRelay::renew(uint32_t server, json::object login) {
  next_early_renewal_[server] = Clock::now() + std::chrono::seconds(30);
  const RenewalUnderWay under_way(context_.connections);
  // The endpoint was judged at the login.
  const OAuthCaller caller{context_, vault_.trust(sys::Path()), [](const WebUrl&) { return true; }};
  json::object parameters;
  parameters["grant_type"] = "refresh_token";
  parameters["refresh_token"] = text_at(login, "refresh_token");
  const UpstreamAnswer answer = co_await caller.ask_for_tokens(login, std::move(parameters));
  if (!take_tokens(login, answer)) {
    throw sys::Error(sys::format("it would not renew the login (status {}); run outside: hutch login --mcp {}",
                                 answer.status, context_.plan.servers.at(server).name),
                     answer.status / 100 == 4 ? EACCES : 0);
  }
  co_await run(Vault::Kind::store_login, server, plan::json_line(login));
  co_return login;
}

Task<> McpRelay::note_wanted_scope(uint32_t server, std::string scope) {
  const Vault::Result stored = co_await run(Vault::Kind::lock_login, server);
  json::object login = object_in(stored.text);
  if (login.empty() || !sys::is_plain_text(scope)) co_return;
  login["wanted_scope"] = text_at(login, "scope") + " " + scope.substr(0, 1000);
  co_await run(Vault::Kind::store_login, server, plan::json_line(login));
}

size_t McpRelay::add_endpoint(uint32_t server, WebUrl url) {
  constexpr size_t most_endpoints = 1000;
  if (endpoints_.size() == most_endpoints) endpoints_.erase(endpoints_.begin());
  endpoints_[++last_endpoint_] = {server, std::move(url)};
  return last_endpoint_;
}

const WebUrl* McpRelay::endpoint(uint32_t server, size_t number) const {
  const auto found = endpoints_.find(number);
  return found != endpoints_.end() && found->second.first == server ? &found->second.second : nullptr;
}

}  // namespace hutch::gateway
