#include "runner/api/replies.h"

#include "hutch/hutch.h"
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
  if (error.status == 401) reply.fields["WWW-Authenticate"] = "Bearer";
  return reply;
}

ApiError current_error() try { throw; } catch (const ApiError& error) {
  return error;
} catch (const Error& error) {
  // clang-format off
  switch (error.code()) {
    case ErrorCode::bad_argument: return {400, "bad_request", error.what()};
    case ErrorCode::not_found: return {404, "not_found", error.what()};
    case ErrorCode::conflict: return {409, "conflict", error.what()};
    case ErrorCode::sandbox_ended: return {409, "sandbox_ended", error.what()};
    case ErrorCode::refused: return {422, "sandbox_refused", error.what()};
    default: return {500, "internal", error.what()};
  }
  // clang-format on
} catch (const std::exception& error) {
  return {500, "internal", error.what()};
}

http::Server::Options api_options(size_t max_connections, size_t max_body_bytes,
                                  std::function<std::optional<Reply>(const Request&, http::Stream&)> routes) {
  auto handle = [routes = std::move(routes)](const Request& request, http::Stream& stream) -> std::optional<Reply> {
    try {
      return routes(request, stream);
    } catch (const std::exception&) {
      return error_reply(current_error());
    }
  };
  return {.max_connections = max_connections,
          .max_body_bytes = max_body_bytes,
          .handle = std::move(handle),
          .refusal = refusal_of};
}

}  // namespace hutch::runner
