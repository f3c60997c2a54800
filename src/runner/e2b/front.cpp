#include "runner/e2b/front.h"

#include "runner/e2b/file_calls.h"
#include "runner/e2b/guest_commands.h"
#include "runner/e2b/ports.h"
#include "runner/e2b/process_calls.h"
#include "runner/e2b/transfers.h"

namespace hutch::runner::e2b {
namespace {

bool is_runners_own(const Request& request) {
  return !request.path.empty() && sys::is_one_of(request.path[0], {"v1", "metrics"});
}

bool is_signed_transfer(const Request& request) {
  return request.path == Strings{"files"} && request.query.contains("signature");
}

// To a client inside a sandbox's protocol, one that has ended or paused meanwhile is a 502.
ApiError error_inside() try { throw; } catch (const sys::Error& error) {
  return {error.code() == EBADMSG ? 400U : 500U, "internal", error.what()};
} catch (const std::exception&) {
  ApiError error = current_error();
  if (error.status == 502 || !sys::is_one_of(error.code, {"sandbox_ended", "agent_paused"})) return error;
  return std::string_view(error.code) == "agent_paused" ? sandbox_is_paused() : sandbox_is_gone();
}

}  // namespace

std::optional<Front::Aim> Front::aim_of(const Request& request) const {
  if (const std::string id = request.field("e2b-sandbox-id"); !id.empty()) {
    const std::string port = request.field("e2b-sandbox-port");
    return Aim{id, port.empty() ? envd_port : sys::parse_number<uint16_t>(port).value_or(0)};
  }
  // PORT-ID.DOMAIN
  const std::string host = request.field("host");
  const size_t dash = host.find('-');
  const auto port = dash == std::string::npos ? std::nullopt : sys::parse_number<uint16_t>(host.substr(0, dash));
  const std::string id = port ? host.substr(dash + 1, host.find_first_of(".:", dash) - dash - 1) : "";
  if (port && (is_own_id(id) || sandboxes_.agents.try_find(id))) return Aim{id, *port};
  return is_signed_transfer(request) ? std::optional(Aim()) : std::nullopt;
}

bool Front::has_api_key(const Request& request) const {
  const std::string bearer = request.field("authorization");
  return sandboxes_.service.token.value().matches(
      request.fields.contains("x-api-key") ? request.field("x-api-key") : bearer.substr(bearer.find(' ') + 1));
}

http::Server::Options Front::beside(const http::Server::Options& own) {
  http::Server::Options options = own;
  options.screen = [this, own](const Request& request) -> http::Server::Screening {
    if (aim_of(request)) return {.leaves_body = true};
    if (is_runners_own(request)) return own.screen(request);
    if (has_api_key(request)) return {};
    return {rest_error({401, "unauthorized", "the API key is not this runner's token; set E2B_API_KEY to it"})};
  };
  options.handle = [this, own](const Request& request, http::Stream& connection) -> std::optional<Reply> {
    // Asked again, since an agent may have gone since the screening, and that request had shown no key.
    const auto aim = aim_of(request);
    try {
      if (aim) return reach(*aim, request, connection);
      if (auto refusal = is_runners_own(request) ? own.screen(request).refusal : std::nullopt) return refusal;
      if (is_runners_own(request)) return own.handle(request, connection);
      if (!has_api_key(request)) throw sandbox_is_gone();
      return control_.answer(request);
    } catch (const std::exception&) {
      if (connection.has_begun()) return std::nullopt;
      return rest_error(aim ? error_inside() : current_error());
    }
  };
  // Both kinds of client can read it.
  options.refusal = [own](unsigned status, const std::string& why) {
    Reply reply = own.refusal(status, why);
    boost::json::object body = boost::json::parse(reply.body).as_object();
    body.insert({{"code", status}, {"message", why}});
    return json_reply(status, body);
  };
  return options;
}

std::optional<Reply> Front::reach(const Aim& aim, const Request& request, http::Stream& connection) {
  if (aim.port == 0) throw ApiError(400, "bad_request", "the sandbox's port must be a number from 1 to 65535");
  const SignedUrl url = SignedUrl::of(request);
  const auto record = aim.id.empty() ? signer_of(sandboxes_, url) : sandboxes_.try_find(aim.id);
  if (record && aim.port == envd_port) return answer_as_envd(*record, request, connection);
  if (record) {
    forward_to_port(sandboxes_, *record, aim.port, request, connection);
    return std::nullopt;
  }
  const boost::json::object question =
      aim.id.empty() ? boost::json::object{{"signed", json_of(Strings{url.claim, url.expiry, url.signature})}}
                     : boost::json::object{{"sandbox", sys::as_utf8(aim.id)}};
  if (const auto owner = peers_.owner(request, question)) {
    Peers::forward(*owner, connection);
    return std::nullopt;
  }
  if (aim.id.empty()) throw ApiError(401, "unauthorized", "the signature is that of no sandbox");
  throw sandbox_is_gone();
}

std::optional<Reply> Front::answer_as_envd(const AgentRecord& record, const Request& request,
                                           http::Stream& connection) {
  const std::string route = sys::format("{} /{}", request.method, sys::join(request.path, "/"));
  const std::string token = sandboxes_.access_token(record.spec);
  const SignedUrl url = SignedUrl::of(request);
  const bool is_signed = is_signed_transfer(request) && url.is_signed_with(token);
  const bool is_call = request.method == "POST" && request.path.size() == 2 &&
                       sys::is_one_of(request.path[0], {"process.Process", "filesystem.Filesystem"});
  Call call(request, connection);
  if (!is_same_secret(request.field("x-access-token"), token) && (!is_signed || url.has_expired())) {
    const ApiError refusal(
        401, "unauthorized",
        is_signed ? "the signature has expired" : "this needs the sandbox's access token, or a signature");
    return is_call ? call.fail(refusal) : rest_error(refusal);
  }
  if (route == "GET /health" && is_paused(record)) throw sandbox_is_paused();
  const Inside sandbox = sandboxes_.enter(record);
  if (route == "GET /health") return Reply{.status = 204};
  if (route == "GET /envs") return json_reply(200, json_of(variables_of(record.spec)));
  if (route == "POST /files") return upload(sandbox, request, connection, sandboxes_.service.options.agent_disk);
  if (route == "GET /files") {
    download(sandbox, request, connection);
    return std::nullopt;
  }
  if (!is_call)
    throw ApiError(501, "not_served", "this route is not served; docs/platform/e2b.md lists those that are");
  try {
    return request.path[0] == "process.Process"
               ? answer_process_call(sandboxes_.service.keeper, sandbox, request.path[1], call)
               : answer_file_call(sandbox, request.path[1], call);
  } catch (const std::exception&) {
    return call.fail(error_inside());
  }
}

}  // namespace hutch::runner::e2b
