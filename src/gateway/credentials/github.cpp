#include "gateway/credentials/github.h"

#include "gateway/credentials/github_rules.h"
#include "sys/error.h"

namespace hutch::gateway {
namespace {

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

}  // namespace

Task<> judge_for_github(Lender& lender, Forwarder& connection, Forwarder::Request& request, Target& target,
                        const plan::Relay& relay, const std::string& secret) {
  auto& header = request.get();
  const bool is_graphql =
      sys::lowercase(target.path).ends_with("/graphql") && target.path.find("/repos/") == std::string::npos;
  if (header.method() == beast::verb::get && !is_graphql) co_return;
  // A query string or a form could override the body, or the method.
  target.query.clear();
  header.set(beast::field::content_type, "application/json");
  header.erase(beast::field::content_encoding);
  if (!is_graphql) co_return;

  const std::string_view body = co_await connection.read_whole(request, size_t{1} << 20);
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

}  // namespace hutch::gateway
