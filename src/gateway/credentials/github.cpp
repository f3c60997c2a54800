#include "gateway/credentials/github.h"

#include <boost/url/encode.hpp>
#include <boost/url/parse_query.hpp>
#include <boost/url/rfc/unreserved_chars.hpp>

#include "gateway/credentials/github_rules.h"
#include "gateway/credentials/github_search.h"
#include "gateway/credentials/server_link.h"
#include "sys/error.h"

namespace hutch::gateway {
namespace {

constexpr size_t max_github_body_bytes = size_t{1} << 20;

// An id says nothing by itself, so GitHub is asked whose it is.
UpstreamCall owner_call(const plan::Relay& relay, const std::string& path, const std::string& secret,
                        const std::string& id) {
  const json::object query{{"query",
                            "query HutchOwner($id: ID!) { node(id: $id) { ... on Repository { nameWithOwner } "
                            "... on RepositoryNode { repository { nameWithOwner } } } }"},
                           {"variables", json::object{{"id", id}}}};
  UpstreamCall call{.place = {relay.host, relay.port},
                    .target = path,
                    .fields = relay_fields(relay, secret),
                    .body = plan::json_line(query)};
  call.fields.set(beast::field::content_type, "application/json");
  return call;
}

std::string repository_in(const UpstreamAnswer& answer) {
  const json::object node = object_at(object_at(object_in(answer.body), "data"), "node");
  return sys::lowercase(text_at(node.contains("repository") ? object_at(node, "repository") : node, "nameWithOwner"));
}

// Written anew, so that GitHub finds no other `q` in it.
std::string judged_search_query(std::string_view query, const plan::Relay& relay) try {
  const std::string spelled = sys::replace_all(std::string(query.substr(query.empty() ? 0 : 1)), "+", "%20");
  const auto parameters = boost::urls::parse_query(spelled);
  if (!parameters) throw sys::Error("a search must have its query escaped as a URL's");
  std::map<std::string, std::string> values;
  for (const auto& parameter : *parameters) values[parameter.key.decode()] = parameter.value.decode();
  judge_github_search(values["q"], relay.repositories);
  Strings pairs;
  for (const auto& [name, value] : values) {
    if (!sys::is_one_of(name, {"q", "sort", "order", "page", "per_page", "advanced_search"}))
      throw sys::Error(sys::format("a search can't have the parameter '{}'", name.substr(0, 80)));
    pairs.push_back(name + "=" + boost::urls::encode(value, boost::urls::unreserved_chars));
  }
  return "?" + sys::join(pairs, "&");
} catch (const sys::Error& error) {
  throw Refused({.reason = error.what()});
}

Task<> judge_review(Forwarder& connection, Forwarder::Request& request) {
  const std::string_view body = co_await connection.read_whole(request, max_github_body_bytes);
  const json::object review = object_in(body);
  if (text_at(review, "event") != "COMMENT")
    throw Refused({.reason = sys::format("a review {}", only_commenting_reviews)});
  Forwarder::replace_body(request, plan::json_line(review));
}

Task<> judge_graphql(Lender& lender, Forwarder& connection, Forwarder::Request& request, const Target& target,
                     const plan::Relay& relay, const std::string& secret) {
  const std::string_view body = co_await connection.read_whole(request, max_github_body_bytes);
  const json::object given = object_in(body);
  json::object judged;
  judged["query"] = text_at(given, "query");
  judged["variables"] = object_at(given, "variables");
  if (const std::string name = text_at(given, "operationName"); !name.empty()) judged["operationName"] = name;
  Strings ids;
  bool writes = false;
  try {
    const graphql::ParsedQuery document = graphql::parse(text_at(judged, "query"), judged["variables"].get_object());
    writes = std::ranges::any_of(document.operations, [](const auto& operation) { return operation.name != "query"; });
    ids = judge_github_document(document, relay.repositories);
  } catch (const sys::Error& error) {
    throw Refused({.reason = error.what()});
  }
  for (const auto& id : ids) {
    connection.logged().count_use("relay " + relay.name);
    const UpstreamAnswer answer = co_await fetch(lender.context, connection.logged(), lender.vault.trust(relay.ca_file),
                                                 owner_call(relay, target.path, secret, id));
    const std::string repository = repository_in(answer);
    if (!sys::contains(relay.repositories, repository))
      throw Refused({.reason = "the GraphQL request names something that is not in the project's repository"});
    if (writes && !sys::contains(relay.push_repositories, repository)) {
      throw Refused(
          {.reason = sys::format("{} is not the remote that you push to", repository), .fix = "hutch confirm URL"});
    }
  }
  Forwarder::replace_body(request, plan::json_line(judged));
}

// GitHub's links to other pages have the repository's number, which no route knows.
void name_repository_in_links(beast::fields& fields, const Target& target, const plan::Relay& relay) {
  const size_t start = std::min(target.path.find("/repos/"), target.path.size());
  const Strings segments = sys::split(std::string_view(target.path).substr(start), '/');
  if (segments.size() < 3 || fields.count(beast::field::link) != 1) return;
  const std::string api = "<https://" + host_field(relay.host, relay.port, 443) + target.path.substr(0, start);
  const std::string by_number = api + "/repositories/";
  const std::string by_name = sys::format("{}/repos/{}/{}", api, segments[1], segments[2]);
  std::string links = fields[beast::field::link];
  for (size_t at = links.find(by_number); at != std::string::npos; at = links.find(by_number, at + 1))
    links.replace(at, links.find_first_not_of("0123456789", at + by_number.size()) - at, by_name);
  fields.set(beast::field::link, links);
}

std::optional<ServerLink> redirect_in(const beast::response_header<>& header, const rules::HostPort& origin) {
  if (header.result_int() / 100 != 3) return std::nullopt;
  return ServerLink::parse(header[beast::field::location], origin);
}

// Logs and assets are in storage that anyone can rent, so to allow its hosts would let the command upload there.
// Instead the gateway fetches the one signed link, with no token and nothing that the command chose.
Task<bool> carry_download(Lender& lender, Forwarder& connection, Forwarder::Request& request, ServerLink link,
                          const plan::Relay& relay) {
  constexpr int most_redirects = 5;
  const LoggedConnection& logged = connection.logged();
  const auto aim_at = [&logged](const std::string& host, uint16_t port) {
    logged.aim_at(host, port);
    logged->needs_host_rule = false;
  };
  request.get().clear();
  for (int redirects = 0; redirects < most_redirects; ++redirects) {
    connection.disconnect();
    aim_at(link.place.host, link.place.port);
    if (const auto* deny = lender.context.plan.rules.denying_rule(link.place.host, link.place.port))
      throw Refused({.reason = sys::format("GitHub keeps the download there, which the rule {} denies", deny->text())});
    const Destination destination{.host = link.place.host, .port = link.place.port, .is_intercepted = true};
    co_await connection.connect(destination, &lender.vault.trust(relay.ca_file));
    beast::fields fields;
    fields.set(beast::field::host, host_field(link.place.host, link.place.port, 443));
    fields.set(beast::field::user_agent, "hutch");
    fields.set(beast::field::accept_encoding, "identity");
    const auto response = co_await connection.ask(request, link.target, std::move(fields));
    if (auto next = redirect_in(response->get(), link.place)) {
      link = std::move(*next);
      continue;
    }
    const bool goes_on = co_await connection.pass_response(request, *response);
    connection.disconnect();
    if (goes_on) aim_at(relay.host, relay.port);
    co_return goes_on;
  }
  throw http::BadMessage(502, sys::format("GitHub's download is behind over {} redirects", most_redirects));
}

}  // namespace

Task<> judge_for_github(Lender& lender, Forwarder& connection, Forwarder::Request& request, Target& target,
                        const plan::Relay& relay, const std::string& secret) {
  auto& header = request.get();
  const std::string path = sys::lowercase(target.path);
  const bool is_in_repository = path.find("/repos/") != std::string::npos;
  const bool is_graphql = !is_in_repository && path.ends_with("/graphql");
  if (!is_in_repository && path.ends_with("/search/issues")) {
    // A body could hold another query.
    if (!request.is_done()) throw Refused({.reason = "a search can't have a body"});
    target.query = judged_search_query(target.query, relay);
  }
  if (header.method() == beast::verb::get && !is_graphql) co_return;
  // A query string or a form could override the body, or the method.
  target.query.clear();
  header.set(beast::field::content_type, "application/json");
  header.erase(beast::field::content_encoding);
  if (is_graphql) co_await judge_graphql(lender, connection, request, target, relay, secret);
  if (is_in_repository && path.ends_with("/reviews")) co_await judge_review(connection, request);
}

Task<bool> pass_github_response(Lender& lender, Forwarder& connection, Forwarder::Request& request,
                                Forwarder::Response& response, const Target& target, const plan::Relay& relay) {
  const rules::HostPort api{relay.host, relay.port};
  const bool only_reads =
      request.get().method() == beast::verb::get && !request.chunked() && request.content_length().value_or(0) == 0;
  auto link = only_reads ? redirect_in(response.get(), api) : std::nullopt;
  if (link && !link->is_at(api)) return carry_download(lender, connection, request, std::move(*link), relay);
  name_repository_in_links(response.get(), target, relay);
  return connection.pass_response(request, response);
}

}  // namespace hutch::gateway
