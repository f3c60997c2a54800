#include "runner/api/api.h"

#include "runner/agents/output_text.h"
#include "runner/api/feeds.h"
#include "runner/api/fields.h"
#include "runner/api/monitoring.h"
#include "sys/unix_socket.h"

namespace hutch::runner {
namespace {

constexpr size_t max_api_connections = 1024;
constexpr size_t max_api_body_bytes = size_t{1} << 20;
constexpr size_t max_exec_output_bytes = size_t{4} << 20;

class PlatformRoutes {
 public:
  PlatformRoutes(Service& service, Agents& agents) : service_(service), agents_(agents) {}

  std::optional<Reply> operator()(const Request& request, http::Stream& connection) const {
    Strings shape = request.path;
    const bool names_agent = shape.size() > 2 && shape[0] == "v1" && shape[1] == "agents";
    const std::string id = names_agent ? std::exchange(shape[2], "{id}") : "";
    if (names_agent) check_id(id);
    const bool hides_slash =
        std::ranges::any_of(shape, [](const auto& segment) { return segment.find('/') != std::string::npos; });
    const std::string path = hides_slash ? "" : "/" + sys::join(shape, "/");
    const std::string route = sys::format("{} {}", request.method, path);

    if (route == "GET /v1/health") return health(service_);
    if (route == "GET /metrics") return metrics(service_, agents_);
    if (route == "GET /v1/agents") return json_reply(200, boost::json::object{{"agents", agents_.statuses()}});
    if (route == "GET /v1/agents/{id}") return json_reply(200, agents_.status(id));
    if (route == "GET /v1/events") {
      stream_events(service_.store, request, connection);
      return std::nullopt;
    }
    if (route == "POST /v1/agents/{id}/messages") return send_message(id, request);
    const auto once = [&](auto action) {
      return service_.replays.once("", request,
                                   [&](const Replays::Remember&) { return (this->*action)(id, request.body); });
    };
    if (route == "POST /v1/agents") return once(&PlatformRoutes::provision);
    if (route == "POST /v1/agents/{id}/start") return once(&PlatformRoutes::start);
    if (route == "POST /v1/agents/{id}/exec") return once(&PlatformRoutes::exec);
    if (route == "POST /v1/agents/{id}/stop") return once(&PlatformRoutes::stop);
    if (route == "DELETE /v1/agents/{id}") return once(&PlatformRoutes::remove);
    throw ApiError(404, "not_found",
                   sys::format("no route takes {} {}; share/hutch/openapi.yaml lists them", request.method,
                               request.target.substr(0, 200)));
  }

 private:
  [[nodiscard]] Reply provision(const std::string& /*id*/, const std::string& body) const {
    const Fields fields(body, {"id", "project", "profiles"});
    return json_reply(
        201, agents_
                 .provision(
                     {.id = fields.text("id"), .project = fields.text("project"), .profiles = fields.texts("profiles")})
                 ->status());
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
    if (state_of(agents_.status(id)) != AgentState::lost) agents_.find(id)->stop(grace);
    return json_reply(200, agents_.status(id));
  }

  [[nodiscard]] Reply remove(const std::string& id, const std::string& body) const {
    return json_reply(200, agents_.remove(id, Fields(body, {"grace_ms"}).time("grace_ms", default_grace)));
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
                   .job = agents_.find(id)->spec().job,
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

}  // namespace hutch::runner
