#include "runner/api/api.h"

#include "runner/agents/output_text.h"
#include "runner/api/agent_api.h"
#include "runner/api/feeds.h"
#include "runner/api/fields.h"
#include "runner/api/fork_route.h"
#include "runner/api/grant_routes.h"
#include "runner/api/monitoring.h"
#include "runner/api/result_routes.h"
#include "sys/unix_socket.h"

namespace hutch::runner {
namespace {

constexpr size_t max_api_connections = 1024;
constexpr size_t max_network_connections = 4096;
constexpr size_t max_api_body_bytes = size_t{1} << 20;
constexpr size_t max_exec_output_bytes = size_t{4} << 20;

class PlatformRoutes {
 public:
  PlatformRoutes(Service& service, Agents& agents) : service_(service), agents_(agents) {}

  std::optional<Reply> operator()(const Request& request, http::Stream& connection) const {
    Strings shape = request.path;
    const bool names_agent = shape.size() > 2 && shape[0] == "v1" && shape[1] == "agents";
    const std::string id = names_agent ? std::exchange(shape[2], "{id}") : "";
    const bool names_part = names_agent && shape.size() == 5;
    const std::string part = names_part ? std::exchange(shape[4], "{name}") : "";
    if (names_agent) check_id(id);
    const bool hides_slash =
        std::ranges::any_of(shape, [](const auto& segment) { return segment.find('/') != std::string::npos; });
    const std::string path = hides_slash ? "" : "/" + sys::join(shape, "/");
    const std::string route = sys::format("{} {}", request.method, path);

    if (route == "GET /v1/health") return health(service_);
    if (route == "GET /metrics") return metrics(service_, agents_);
    if (route == "GET /v1/agents") return list(request);
    if (route == "GET /v1/agents/{id}") return json_reply(200, agents_.status(id));
    if (route == "GET /v1/events") {
      stream_events(service_.store, request, connection);
      return std::nullopt;
    }
    if (route == "GET /v1/agents/{id}/diff") {
      send_patch(service_, agents_.record(id), request, connection);
      return std::nullopt;
    }
    if (route == "GET /v1/agents/{id}/checkpoints") return list_checkpoints(service_, agents_.record(id));
    if (route == "GET /v1/agents/{id}/requests")
      return json_reply(200, boost::json::object{{"requests", agents_.find(id)->requests()}});
    if (route == "POST /v1/agents/{id}/messages") return send_message(id, request);
    // Not even a digest of it is stored, and it is safe to repeat anyway.
    if (route == "PUT /v1/agents/{id}/secrets/{name}") return set_secret(*agents_.find(id), part, request.body);

    const std::string& body = request.body;
    const std::map<std::string_view, std::function<Reply()>> changes{
        {"POST /v1/agents", [&] { return provision(body); }},
        {"POST /v1/agents/{id}/start", [&] { return start(id, body); }},
        {"POST /v1/agents/{id}/exec", [&] { return exec(id, body); }},
        {"POST /v1/agents/{id}/stop", [&] { return stop(id, body); }},
        {"DELETE /v1/agents/{id}", [&] { return remove(id, body); }},
        {"POST /v1/agents/{id}/apply", [&] { return apply_changes(service_, agents_.record(id), body); }},
        {"POST /v1/agents/{id}/checkpoints", [&] { return take_checkpoint(service_, agents_.record(id), body); }},
        {"POST /v1/agents/{id}/grants", [&] { return change_grants(service_, *agents_.find(id), body, false); }},
        {"DELETE /v1/agents/{id}/grants", [&] { return change_grants(service_, *agents_.find(id), body, true); }},
        {"DELETE /v1/agents/{id}/requests/{name}", [&] { return refuse_request(*agents_.find(id), part); }}};
    if (changes.contains(route))
      return service_.replays.once("", request, [&](const Replays::Remember&) { return changes.at(route)(); });
    throw ApiError(404, "not_found",
                   sys::format("no route takes {} {}; share/hutch/openapi.yaml lists them", request.method,
                               request.target.substr(0, 200)));
  }

 private:
  [[nodiscard]] Reply list(const Request& request) const {
    const Parameters parameters(request, {"label", "state", "after", "limit"});
    const Strings labels = parameters.labels();
    const Strings states = parameters.all("state");
    const int64_t limit = parameters.number("limit", INT64_MAX, 1);
    for (const auto& state : states) {
      if (std::ranges::count(agent_state_names, state) == 0)
        throw ApiError(400, "bad_request", "state must be idle, running, exited, ended, lost or paused");
    }
    boost::json::array page;
    boost::json::object reply;
    for (auto& record : agents_.records()) {
      const Strings own = entries_of(record.spec.labels);
      if (record.spec.id <= parameters.text("after") ||
          (!states.empty() && !sys::contains(states, name_of(state_of(record.status)))) ||
          !std::ranges::all_of(labels, [&](const auto& label) { return sys::contains(own, label); }))
        continue;
      if (std::ssize(page) == limit) {
        reply["next"] = page.back().at("id");
        break;
      }
      const auto agent = agents_.try_find(record.spec.id);
      page.emplace_back(agent ? agent->status() : std::move(record.status));
    }
    reply["agents"] = std::move(page);
    return json_reply(200, reply);
  }

  [[nodiscard]] Reply provision(const std::string& body) const {
    const Fields fields(body, {"id", "project", "profiles", "policy", "labels", "from"});
    AgentSpec spec{.id = fields.text("id"), .project = fields.text("project"), .profiles = fields.texts("profiles")};
    spec.policy = fields.object("policy");
    spec.labels = fields.labels("labels");
    const auto agent = fields.has("from") ? provision_from(service_, agents_, spec, fields) : agents_.provision(spec);
    return json_reply(201, agent->status());
  }

  [[nodiscard]] Reply start(const std::string& id, const std::string& body) const {
    const auto agent = agents_.find(id);
    agent->start(Fields(body, {"command", "env", "cwd"}).command());
    return json_reply(200, agent->status());
  }

  [[nodiscard]] Reply exec(const std::string& id, const std::string& body) const {
    const Fields fields(body, {"command", "env", "cwd", "stdin", "timeout_ms"});
    const Result result =
        agents_.find(id)->exec(fields.command(), {.input = fields.text("stdin"),
                                                  .deadline = fields.time("timeout_ms", std::chrono::minutes(10)),
                                                  .max_output = max_exec_output_bytes});
    boost::json::object reply = exit_json(result.exit);
    put_bytes(reply, "stdout", result.output);
    put_bytes(reply, "stderr", result.errors);
    reply["timed_out"] = result.timed_out;
    reply["truncated"] = result.truncated;
    return json_reply(200, reply);
  }

  [[nodiscard]] Reply stop(const std::string& id, const std::string& body) const {
    const Milliseconds grace = Fields(body, {"grace_ms"}).time("grace_ms", default_grace);
    if (const auto agent = agents_.try_find(id)) agent->stop(grace);
    return json_reply(200, agents_.status(id));
  }

  [[nodiscard]] Reply remove(const std::string& id, const std::string& body) const {
    const Fields fields(body, {"grace_ms", "discard"});
    return json_reply(200, agents_.remove(id, fields.time("grace_ms", default_grace), fields.flag("discard")));
  }

  [[nodiscard]] Reply send_message(const std::string& id, const Request& request) const {
    if (request.body.size() > max_message_bytes) {
      throw ApiError(413, "too_large", sys::format("a message is over the limit of {} bytes", max_message_bytes));
    }
    // Held until it is stored, or the next agent of this id could get it.
    std::unique_ptr<KeyedLocks::Hold> held;
    const auto make_event = [&] {
      parse_json(request.body);
      held = agents_.hold(id);
      return Event{.agent = id,
                   .job = agents_.find(id)->job,
                   .type = "hutch.message",
                   .data = service_.store.json_at(request.body, "$")};
    };
    return service_.replays.append_once("", request, make_event, [this](Database& database, int64_t seq) {
      service_.store.keep_message(database, seq);
    });
  }

  Service& service_;
  Agents& agents_;
};

}  // namespace

http::Server::Options platform_api(Service& service, Agents& agents) {
  auto options = api_options(max_api_connections, max_api_body_bytes, PlatformRoutes(service, agents));
  options.check_peer = [](int socket) -> std::optional<Reply> {
    if (sys::is_trusted_peer(socket)) return std::nullopt;
    return error_reply({403, "forbidden", "only the runner's own user can call it, and not from a sandbox"});
  };
  return options;
}

http::Server::Options network_api(Service& service, Agents& agents) {
  auto options = api_options(max_network_connections, max_api_body_bytes, PlatformRoutes(service, agents));
  options.is_tcp = true;
  options.identity = service.identity.get();
  options.screen = [&service](const Request& request) -> http::Server::Screening {
    constexpr std::string_view scheme = "bearer ";
    const std::string given = request.field("authorization");
    if (sys::lowercase(given).starts_with(scheme) && service.token->matches(sys::trim(given.substr(scheme.size()))))
      return {};
    return {error_reply({401, "unauthorized", "send the runner's token, as Authorization: Bearer TOKEN"})};
  };
  return options;
}

}  // namespace hutch::runner
