#include "gateway/credentials/aws_rules.h"

#include <algorithm>

#include "sys/glob.h"

namespace hutch::gateway {
namespace {

bool matches_any_of(std::initializer_list<const char*> patterns, const std::string& name) {
  return std::ranges::any_of(patterns, [&](const char* pattern) { return sys::matches_glob(pattern, name); });
}

bool is_action_parameter(std::string_view name) {
  return sys::is_one_of(sys::lowercase(sys::trim(name)), {"action", "operation"});
}

Strings values_named(const NamedValues& headers, std::string_view name) {
  Strings values;
  for (const auto& header : headers) {
    if (header.first == name) values.push_back(header.second);
  }
  return values;
}

// The first two, since a second is refused anyway. The body may be no form at all, and large.
Strings actions_in_form(std::string_view body) {
  constexpr size_t longest_name = 64;
  constexpr size_t longest_action = 256;
  Strings actions;
  for (size_t at = 0, end = 0; at < body.size() && actions.size() < 2; at = end + 1) {
    end = std::ranges::find_if(body.substr(at), [](char c) { return c == '&' || c == ';'; }) - body.begin();
    const std::string_view piece = body.substr(at, end - at);
    const size_t equals = piece.find('=');
    if (equals <= longest_name && is_action_parameter(without_escapes(piece.substr(0, equals)).value_or("")))
      actions.emplace_back(piece.substr(equals + 1, longest_action));
  }
  return actions;
}

std::optional<std::string> judge_aws_action(const std::string& action, const plan::Relay& relay) {
  const bool is_name =
      std::ranges::all_of(action, [](unsigned char c) { return std::isalnum(c) != 0 || c == '-' || c == '_'; });
  const auto lists_it = [&](const std::string& pattern) { return sys::matches_glob(pattern, action); };
  if (is_name && std::ranges::any_of(relay.cloud.actions, lists_it)) return std::nullopt;
  return sys::format("{} is not among the actions of relay {}", action.substr(0, 80), relay.name);
}

// A copy reads its source, so the routes must allow that too.
bool may_read_from_s3(const std::string& source, const plan::Relay& relay) {
  const size_t query = source.find('?');
  if (query != std::string::npos && !source.substr(query).starts_with("?versionId=")) return false;
  const std::string spelled = (source.starts_with('/') ? "" : "/") + source.substr(0, query);
  const std::string whole = canonical_s3_path(spelled);
  if (rules::normal_request_path(whole) != whole || whole.starts_with("/arn%3A")) return false;
  // A bucket is named either by the host or by the path.
  const size_t service = std::min(relay.host.rfind(".s3."), relay.host.rfind(".s3-"));
  const std::string start = (service == std::string::npos ? "" : "/" + relay.host.substr(0, service)) + relay.base_path;
  return whole.starts_with(start + "/") && std::ranges::any_of(relay.routes, [&](const rules::Route& route) {
           return route.matches("GET", std::string_view(whole).substr(start.size()));
         });
}

// All that does more than read, list or write objects counts as an action: ?acl, ?policy, x-amz-grant-read.
std::optional<std::string> judge_for_s3(const AwsRequest& request, const plan::Relay& relay) {
  for (const auto& [name, value] : request.query) {
    const bool is_usual = matches_any_of({"list-type", "prefix", "delimiter", "max-*", "*marker", "continuation-token",
                                          "start-after", "encoding-type", "fetch-owner", "location", "partNumber",
                                          "uploadId", "uploads", "response-*", "x-id"},
                                         name) ||
                          (name == "versionId" && request.method != "DELETE");
    if (auto refusal = is_usual ? std::nullopt : judge_aws_action(name, relay)) return refusal;
  }
  for (const auto& [name, value] : request.headers) {
    if (name == "x-amz-copy-source" && !may_read_from_s3(value, relay)) {
      return sys::format("the source of the copy, {}, is not among the GET routes of relay {}", value.substr(0, 200),
                         relay.name);
    }
    const bool is_usual =
        !name.starts_with("x-amz-") ||
        matches_any_of(
            {"x-amz-content-sha256", "x-amz-user-agent", "x-amz-meta*", "x-amz-*checksum-*", "x-amz-trailer",
             "x-amz-te", "x-amz-decoded-content-length", "x-amz-storage-class", "x-amz-server-side-encryption*",
             "x-amz-*expected-bucket-owner", "x-amz-mp-object-size", "x-amz-copy-source*"},
            name);
    if (auto refusal = is_usual ? std::nullopt : judge_aws_action(name, relay)) return refusal;
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> judge_for_aws(const AwsRequest& request, std::string_view body, const plan::Relay& relay) {
  Strings actions;
  for (const auto& [name, value] : request.query) {
    if (matches_any_of({"x-amz-credential", "x-amz-signature", "x-amz-security-token", "awsaccesskeyid"},
                       sys::lowercase(name)))
      return "the command brought its own credential, in the request's query";
    if (is_action_parameter(name)) actions.push_back(value);
  }
  if (relay.cloud.service == "s3") return judge_for_s3(request, relay);

  // Each way to name an action goes with one kind of body, so that AWS can't find another in it.
  const std::string type = sys::lowercase(sys::join(values_named(request.headers, "content-type"), ","));
  const bool is_json =
      type.find("json") != std::string::npos && type.find("form") == std::string::npos && body.starts_with('{');
  bool is_clear = actions.empty() || body.empty();
  for (const auto& target : values_named(request.headers, "x-amz-target")) {
    actions.push_back(target.substr(target.rfind('.') + 1));
    is_clear &= is_json && target.find_first_of(", \t") == std::string::npos;
  }
  for (auto& action : is_json ? Strings{} : actions_in_form(body)) {
    actions.push_back(std::move(action));
    is_clear &= sys::is_one_of(
                    type, {"application/x-www-form-urlencoded", "application/x-www-form-urlencoded; charset=utf-8"}) &&
                values_named(request.headers, "content-encoding").empty();
  }
  const bool is_at_root = request.method == "POST" && request.path == relay.base_path + "/";
  if (actions.empty() && relay.cloud.actions.empty() && !is_at_root) return std::nullopt;
  if (actions.size() != 1 || !is_clear)
    return sys::format("relay {} signs only a request that plainly names one action", relay.name);
  return judge_aws_action(actions[0], relay);
}

}  // namespace hutch::gateway
