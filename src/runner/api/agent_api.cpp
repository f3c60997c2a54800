#include "runner/api/agent_api.h"

#include "runner/api/feeds.h"
#include "runner/api/fields.h"
#include "runner/api/rate_limit.h"
#include "runner/background.h"

namespace hutch::runner {
namespace {

constexpr size_t max_agent_connections = 16;
constexpr size_t max_type_bytes = 64;

Event published_event(Store& store, const std::string& agent, const std::string& job, const Request& request) {
  const std::string type = Fields(request.body, {"type", "data"}).text("type");
  if (type.empty() || type.size() > max_type_bytes || !sys::is_plain_text(type)) {
    throw ApiError(400, "bad_request", sys::format("\"type\" must be plain text of 1 to {} bytes", max_type_bytes));
  }
  if (sys::lowercase(type).starts_with("hutch."))
    throw ApiError(403, "forbidden", "types that start with hutch. are the runner's; choose another");
  return {.agent = agent, .job = job, .type = type, .data = store.json_at(request.body, "$.data")};
}

}  // namespace

http::Server::Options agent_api(Service& service, const std::string& agent, const std::string& job) {
  const auto rate = std::make_shared<RateLimit>(service.options.agent_rate);
  const auto handle = [&service, agent, job, rate](const Request& request,
                                                   http::Stream& connection) -> std::optional<Reply> {
    if (!rate->admit(request.body.size())) {
      ++service.throttled_requests;
      rest(connection.stop_token(), Milliseconds(10));  // Or an agent that retries at once would keep a processor busy.
      throw ApiError(429, "rate_limited",
                     sys::format("the limit is {} requests a second, and each 4 KiB counts as one more; slow down",
                                 service.options.agent_rate));
    }
    if (request.method == "POST" && request.path == Strings{"v1", "events"}) {
      return service.replays.append_once(agent, request,
                                         [&] { return published_event(service.store, agent, job, request); });
    }
    if (request.method != "GET" || request.path != Strings{"v1", "messages"}) {
      throw ApiError(404, "not_found", "an agent's socket takes only POST /v1/events and GET /v1/messages");
    }
    stream_messages(service.store, agent, request, connection);
    return std::nullopt;
  };
  // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks): std::function owns it.
  return api_options(max_agent_connections, max_message_bytes, handle);
}

}  // namespace hutch::runner
