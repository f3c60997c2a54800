#include "runner/api/replies.h"

#include "plan/json.h"

namespace hutch::runner {
namespace {

Reply refusal_of(unsigned status, const std::string& why) {
  const std::map<unsigned, const char*> codes{
      {408, "timeout"}, {413, "too_large"}, {429, "too_many_connections"}, {431, "header_too_large"}};
  return error_reply({status, codes.contains(status) ? codes.at(status) : "bad_request", why});
}

}  // namespace

Reply json_reply(unsigned status, const boost::json::value& value) {
  return {.status = status, .body = plan::json_line(value)};
}

Reply error_reply(const ApiError& error) {
  const boost::json::object details{{"code", error.code}, {"message", plan::json_text(error.what())}};
  Reply reply = json_reply(error.status, boost::json::object{{"error", details}});
  if (error.status == 429) reply.fields["Retry-After"] = "1";
  return reply;
}

http::Server::Options api_options(size_t max_connections, size_t max_body_bytes,
                                  std::function<std::optional<Reply>(const Request&, http::Stream&)> routes) {
  auto handle = [routes = std::move(routes)](const Request& request, http::Stream& stream) -> std::optional<Reply> {
    try {
      return routes(request, stream);
    } catch (const ApiError& error) {
      return error_reply(error);
    } catch (const std::exception& error) {
      return error_reply({500, "internal", error.what()});
    }
  };
  return {.max_connections = max_connections,
          .max_body_bytes = max_body_bytes,
          .handle = std::move(handle),
          .refusal = refusal_of};
}

}  // namespace hutch::runner
