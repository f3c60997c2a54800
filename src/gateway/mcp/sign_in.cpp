#include "gateway/mcp/sign_in.h"

#include <openssl/rand.h>
#include <openssl/sha.h>

#include <algorithm>
#include <boost/url/parse.hpp>

#include "gateway/confine.h"
#include "gateway/credentials/tokens.h"
#include "gateway/mcp/oauth.h"
#include "gateway/proxy/outer_proxy.h"
#include "http/base64.h"
#include "sys/error.h"

namespace hutch::gateway {
namespace {

std::string random_word() {
  std::array<unsigned char, 32> bytes{};
  if (RAND_bytes(bytes.data(), bytes.size()) != 1) throw sys::Error("cannot get random bytes");
  return http::to_base64_url(std::string(bytes.begin(), bytes.end()));
}

std::string challenge_for(const std::string& verifier) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(verifier.data()), verifier.size(), digest.data());
  return http::to_base64_url(std::string(digest.begin(), digest.end()));
}

Strings texts_at(const json::object& object, std::string_view key) {
  Strings texts;
  const json::value* list = object.if_contains(key);
  for (const auto& item : list != nullptr && list->is_array() ? list->get_array() : json::array()) {
    if (item.is_string()) texts.emplace_back(item.get_string());
  }
  return texts;
}

std::string path_without_slash(const WebUrl& url) {
  const std::string path = url.path();
  return path.substr(0, path.find_last_not_of('/') + 1);
}

std::string complaint_in(const UpstreamAnswer& answer) {
  const json::object body = object_in(answer.body);
  return sys::format("status {} {} {}", answer.status, text_at(body, "error").substr(0, 100),
                     text_at(body, "error_description").substr(0, 300));
}

// The steps of MCP's authorization, with the fallbacks of its first revision.
class SignIn {
 public:
  SignIn(Context& context, asio::ssl::context& trust, const ipc::GatewayChannel& user, ipc::SignIn order)
      : context_(context),
        user_(user),
        order_(std::move(order)),
        server_(WebUrl::parse(order_.url)),
        // A server must not send hutch to another one of the user's network.
        caller_{context, trust, [this](const WebUrl& url) {
                  return url.place.host == server_.place.host || (url.is_loopback() && server_.is_loopback());
                }} {}

  Task<> run(sys::Fd listener) {
    try {
      co_await discover();
      co_await identify_client();
      co_await authorize(std::move(listener));
      ipc::Done done;
      done.text = plan::json_line(login_);
      user_.send(done);
    } catch (const Refused& refused) {
      fail(sys::format("its login is at an address that is {}; {}", refused.refusal.explained(),
                       refused.refusal.fix.empty() ? "" : "if that is right, add: " + refused.refusal.fix));
    } catch (const std::exception& error) {
      fail(error.what());
    }
    context_.io.stop();
  }

 private:
  void fail(const std::string& why) const { user_.send(ipc::Failure{.message = why}); }

  // Empty if none of them has one.
  [[nodiscard]] Task<json::object> first_document(Strings urls) const {
    for (const auto& text : urls) {
      WebUrl url = WebUrl::parse(text);
      const OAuthAnswer answer = co_await caller_.call(std::move(url));
      json::object document = object_in(answer.whole.body);
      if (answer.whole.status == 200 && !document.empty()) co_return document;
    }
    co_return json::object();
  }

  [[nodiscard]] Task<OAuthAnswer> knock() const {
    beast::fields fields;
    fields.set(beast::field::accept, "application/json, text/event-stream");
    fields.set(beast::field::content_type, "application/json");
    std::string hello =
        R"({"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},)"
        R"("clientInfo":{"name":"hutch","version":")" HUTCH_VERSION R"("}}})";
    OAuthAnswer answer = co_await caller_.call(server_, fields, std::move(hello));
    if (answer.whole.status == 404 || answer.whole.status == 405) answer = co_await caller_.call(server_, fields);
    co_return answer;
  }

  // Tokens for another resource would be this server's to use there.
  void take_resource(const json::object& described) {
    const std::string named = text_at(described, "resource");
    login_["resource"] = named.empty() ? server_.origin() + path_without_slash(server_) : named;
    if (named.empty()) return;
    const WebUrl resource = WebUrl::parse(named);
    if (!resource.has_origin_of(server_) || !(server_.path() + "/").starts_with(path_without_slash(resource) + "/"))
      throw sys::Error("it asks for a login to another server, " + resource.origin());
  }

  Task<> discover() {
    const OAuthAnswer refusal = co_await knock();
    const std::string named = challenge_parameter(refusal.challenge, "resource_metadata");
    const std::string usual = server_.origin() + "/.well-known/oauth-protected-resource";
    Strings urls{usual + path_without_slash(server_), usual};
    if (!named.empty()) urls = {named};
    const json::object described = co_await first_document(urls);
    take_resource(described);
    const Strings issuers = texts_at(described, "authorization_servers");
    const WebUrl issuer = WebUrl::parse(issuers.empty() ? server_.origin() : issuers[0]);
    const std::string path = path_without_slash(issuer);
    urls = {issuer.origin() + "/.well-known/oauth-authorization-server" + path,
            issuer.origin() + "/.well-known/openid-configuration" + path};
    if (!path.empty()) urls.push_back(issuer.origin() + path + "/.well-known/openid-configuration");
    if (!order_.metadata_url.empty()) urls = {order_.metadata_url};
    metadata_ = co_await first_document(urls);
    if (metadata_.empty() && !issuers.empty()) throw sys::Error(issuer.origin() + " does not describe its login");
    if (metadata_.empty() && refusal.whole.status != 401)
      throw sys::Error(sys::format("it asks for no login (status {})", refusal.whole.status));
    if (metadata_.empty()) assume_usual_endpoints();
    const Strings methods = texts_at(metadata_, "code_challenge_methods_supported");
    if (!methods.empty() && !sys::contains(methods, "S256")) throw sys::Error("its login lacks PKCE with S256");
    choose_scope(challenge_parameter(refusal.challenge, "scope"), texts_at(described, "scopes_supported"));
  }

  void assume_usual_endpoints() {
    metadata_["authorization_endpoint"] = server_.origin() + "/authorize";
    metadata_["token_endpoint"] = server_.origin() + "/token";
    metadata_["registration_endpoint"] = server_.origin() + "/register";
  }

  void choose_scope(const std::string& challenged, const Strings& supported) {
    const std::string wanted = !order_.scope.empty() ? order_.scope
                               : !challenged.empty() ? challenged
                                                     : sys::join(supported, " ");
    Strings scopes = sys::split(wanted, ' ');
    const json::object earlier = object_in(order_.earlier_login);
    for (const auto& scope : order_.scope.empty() ? sys::split(text_at(earlier, "wanted_scope"), ' ') : Strings{}) {
      if (!sys::contains(scopes, scope)) scopes.push_back(scope);
    }
    login_["scope"] = sys::join(scopes, " ");
  }

  [[nodiscard]] std::string auth_method(bool has_secret) const {
    const Strings supported = texts_at(metadata_, "token_endpoint_auth_methods_supported");
    if (!has_secret && (supported.empty() || sys::contains(supported, "none"))) return "none";
    return supported.empty() || sys::contains(supported, "client_secret_basic") ? "client_secret_basic"
                                                                                : "client_secret_post";
  }

  Task<> identify_client() {
    login_["version"] = 1;
    login_["token_endpoint"] = text_at(metadata_, "token_endpoint");
    login_["client_id"] = order_.client_id;
    login_["client_secret"] = order_.client_secret;
    login_["token_endpoint_auth_method"] = auth_method(!order_.client_secret.empty());
    if (!order_.client_id.empty()) co_return;
    if (text_at(metadata_, "registration_endpoint").empty())
      throw sys::Error("it takes only clients that it knows; put one's id in the server's settings, as oauth.clientId");
    beast::fields fields;
    fields.set(beast::field::content_type, "application/json");
    WebUrl endpoint = WebUrl::parse(text_at(metadata_, "registration_endpoint"));
    std::string body = registration();
    const OAuthAnswer answer = co_await caller_.call(std::move(endpoint), std::move(fields), std::move(body));
    const json::object client = object_in(answer.whole.body);
    if (answer.whole.status / 100 != 2 || text_at(client, "client_id").empty())
      throw sys::Error("it would not register hutch: " + complaint_in(answer.whole));
    login_["token_endpoint_auth_method"] = auth_method(!text_at(client, "client_secret").empty());
    for (const char* key : {"client_id", "client_secret", "token_endpoint_auth_method"}) {
      if (!text_at(client, key).empty()) login_[key] = client.at(key);
    }
  }

  [[nodiscard]] std::string registration() const {
    return plan::json_line({{"client_name", "hutch"},
                            {"application_type", "native"},
                            {"redirect_uris", json::array(1, json::value(order_.redirect_url))},
                            {"grant_types", json::array{"authorization_code", "refresh_token"}},
                            {"response_types", json::array(1, "code")},
                            {"token_endpoint_auth_method", text_at(login_, "token_endpoint_auth_method")}});
  }

  [[nodiscard]] std::string sign_in_url() const {
    const WebUrl page = WebUrl::parse(text_at(metadata_, "authorization_endpoint"));
    if (!page.uses_tls() && !(page.is_loopback() && server_.is_loopback()))
      throw sys::Error("its sign-in page has no TLS");
    json::object parameters{{"response_type", "code"},
                            {"client_id", text_at(login_, "client_id")},
                            {"redirect_uri", order_.redirect_url},
                            {"state", state_},
                            {"code_challenge", challenge_for(verifier_)},
                            {"code_challenge_method", "S256"},
                            {"resource", text_at(login_, "resource")}};
    if (!text_at(login_, "scope").empty()) parameters["scope"] = login_.at("scope");
    return page.origin() + page.target() + (page.url.has_query() ? "&" : "?") + form_of(parameters);
  }

  // A browser may open connections that it never uses, and anything on the machine can dial this port.
  Task<> hear_browser(Socket socket) {
    http::Peer browser(socket);
    const auto request = std::make_unique<http::Parser<true>>();
    const bool has_asked = co_await browser.read_header(*request);
    const std::string target = has_asked ? std::string(request->get().target()) : "";
    json::object given = parameters_in(target.substr(target.find('?') + 1), "");
    const bool is_ours = text_at(given, "state") == state_;
    const std::string page =
        is_ours ? "200 OK\r\nContent-Type: text/plain\r\nConnection: close\r\n\r\nYou can go back to hutch.\n"
                : "404 Not Found\r\nConnection: close\r\n\r\n";
    const std::string answer = "HTTP/1.1 " + page;
    co_await browser.send(answer);
    if (!is_ours) co_return;
    callback_ = std::move(given);
    patience_.cancel();
  }

  Task<> authorize(sys::Fd listener) {
    ipc::OpenPage page;
    page.url = sign_in_url();
    context_.listen(std::move(listener), AF_INET, [this](Socket socket) { return hear_browser(std::move(socket)); });
    user_.send(page);
    patience_.expires_after(std::chrono::minutes(10));
    ErrorCode ignored;
    co_await patience_.async_wait(into(ignored));
    if (callback_.empty()) throw sys::Error("the browser did not come back within 10 minutes");
    if (callback_.contains("iss") && metadata_.contains("issuer") &&
        text_at(callback_, "iss") != text_at(metadata_, "issuer"))
      throw sys::Error("the browser came back from another login than the one that it was sent to");
    if (text_at(callback_, "code").empty())
      throw sys::Error("the sign-in was refused: " + text_at(callback_, "error").substr(0, 100));
    json::object parameters;
    parameters["grant_type"] = "authorization_code";
    parameters["code"] = text_at(callback_, "code");
    parameters["redirect_uri"] = order_.redirect_url;
    parameters["code_verifier"] = verifier_;
    const UpstreamAnswer answer = co_await caller_.ask_for_tokens(login_, std::move(parameters));
    if (!take_tokens(login_, answer)) throw sys::Error("it gave no token: " + complaint_in(answer));
  }

  Context& context_;
  const ipc::GatewayChannel& user_;
  ipc::SignIn order_;
  WebUrl server_;
  OAuthCaller caller_;
  std::string state_ = random_word();
  std::string verifier_ = random_word();
  asio::steady_timer patience_{context_.io};
  json::object metadata_;
  json::object callback_;
  json::object login_;
};

}  // namespace

int sign_in_to_server(const ipc::GatewayChannel& user) {
  auto news = user.receive();
  const auto* order = news ? news->as<ipc::SignIn>() : nullptr;
  if (order == nullptr) return 1;
  plan::NetworkPlan plan;
  plan.rules.addresses = order->addresses;
  asio::io_context io(1);
  ConnectionLog connections(user, sys::Fd());
  Questions questions(io, plan, user, connections);
  Context context{.io = io, .plan = plan, .connections = connections, .questions = questions};
  asio::ssl::context trust(asio::ssl::context::tls_client);
  SSL_CTX_set_min_proto_version(trust.native_handle(), TLS1_2_VERSION);
  trust.set_default_verify_paths();
  if (has_tls_proxy()) context.proxy_trust.emplace(asio::ssl::context::tls_client).set_default_verify_paths();
  confine_gateway();
  SignIn sign_in(context, trust, user, *order);
  context.start(sign_in.run(std::move(news->descriptors.at(0))));
  io.run();
  ::_exit(0);  // Without waiting for a thread that is stuck in a lookup.
}

}  // namespace hutch::gateway
