#include "runner/e2b/calls.h"

#include <ctime>

#include "http/base64.h"
#include "plan/json.h"
#include "sys/error.h"

namespace hutch::runner::e2b {
namespace {

// Each with the status that Connect gives it.
std::pair<const char*, unsigned> connect_code_of(const ApiError& error) {
  // clang-format off
  switch (error.status) {
    case 400: case 422: return {"invalid_argument", 400};
    case 401: return {"unauthenticated", 401};
    case 403: return {"permission_denied", 403};
    case 404: return {"not_found", 404};
    case 409: return {"already_exists", 409};
    case 412: return {"failed_precondition", 400};
    case 413: case 429: case 507: return {"resource_exhausted", 429};
    case 501: return {"unimplemented", 501};
    case 502: case 503: return {"unavailable", 503};
    case 504: return {"deadline_exceeded", 504};
    default: return {"internal", 500};
  }
  // clang-format on
}

}  // namespace

Reply rest_error(const ApiError& error) {
  return json_reply(error.status, {{"code", error.status}, {"message", plan::json_text(error.what())}});
}

ApiError sandbox_is_gone() {
  return {502, "sandbox_ended", "the sandbox was not found; it may have been killed, or have timed out"};
}

ApiError sandbox_is_paused() {
  return {502, "agent_paused", "the sandbox was not found running; if it is paused, connect to it first"};
}

std::string iso_time(int64_t unix_milliseconds) {
  const time_t seconds = std::clamp<int64_t>(unix_milliseconds / 1000, 0, 253'402'300'799);
  tm parts{};
  std::array<char, 32> text{};
  ::strftime(text.data(), text.size(), "%FT%T", ::gmtime_r(&seconds, &parts));
  return sys::format("{}.{:03}Z", text.data(), std::max<int64_t>(unix_milliseconds, 0) % 1000);
}

void Call::messages(const std::function<void(const Fields&)>& each) {
  EnvelopeReader reader;
  for (std::string_view piece; !(piece = connection.read()).empty();)
    reader.feed(piece, [&](std::string_view text) { each(Fields(std::string(text), {})); });
  reader.finish();
}

Fields Call::message() {
  if (!sys::is_one_of(request.field("content-type").substr(0, request.field("content-type").find(';')),
                      {"application/json", "application/connect+json"}))
    throw ApiError(415, "bad_request", "only Connect's JSON is served; turn the client's binary format off");
  const auto refuse_size = [] {
    throw ApiError(413, "too_large",
                   sys::format("a call is over the limit of {} bytes; send it in parts", max_call_bytes));
  };
  if (sys::parse_number<uint64_t>(request.field("content-length")).value_or(0) > max_call_bytes) refuse_size();
  std::string body;
  for (std::string_view piece; !(piece = connection.read()).empty();) {
    if (body.append(piece).size() > max_call_bytes) refuse_size();
  }
  if (!is_stream()) return {request.field("content-encoding") == "gzip" ? unpacked(body) : body, {}};
  std::optional<Fields> only;
  EnvelopeReader reader;
  reader.feed(body, [&](std::string_view text) {
    if (only) throw ApiError(400, "bad_request", "this call takes one message");
    only.emplace(std::string(text), Strings());
  });
  reader.finish();
  if (!only) throw ApiError(400, "bad_request", "this call takes one message");
  return *only;
}

std::string Call::user() const try {
  constexpr std::string_view scheme = "Basic ";
  const std::string given = request.field("authorization");
  const std::string login = given.starts_with(scheme) ? http::from_base64(given.substr(scheme.size())) : "";
  return login.substr(0, login.find(':'));
} catch (const sys::Error&) {
  throw ApiError(401, "unauthorized", "the user in Authorization is not base64");
}

std::optional<Clock::time_point> Call::deadline() const {
  const auto limit = sys::parse_number<uint64_t>(request.field("connect-timeout-ms")).value_or(0);
  return limit == 0 ? std::nullopt : std::optional(began_ + Milliseconds(std::min<uint64_t>(limit, 9'999'999'999)));
}

void Call::send_frames(std::string_view frames) {
  if (!is_stream()) throw ApiError(415, "bad_request", "this call is a stream; send it as application/connect+json");
  if (!connection.has_begun()) connection.begin("application/connect+json");
  connection.send(frames);
  last_sent_ = Clock::now();
}

void Call::wait_on(const boost::json::value& keepalive) {
  if (!connection.is_open() || connection.stop_token().stop_requested())
    throw ApiError(503, "shutting_down", "the runner is shutting down");
  if (const auto end = deadline(); end && Clock::now() >= *end) throw ApiError(504, "timeout", "the call's time is up");
  const std::chrono::seconds interval(
      std::max(1U, sys::parse_number<unsigned>(request.field("keepalive-ping-interval")).value_or(90)));
  if (connection.has_begun() && Clock::now() - last_sent_ > interval) send(keepalive);
}

std::optional<Reply> Call::finish(const boost::json::value& message) {
  if (!is_stream()) return json_reply(200, message);
  if (!message.is_null()) send(message);
  connection.end(envelope("{}", true));
  return std::nullopt;
}

std::optional<Reply> Call::fail(const ApiError& error) {
  if (error.status == 415) return rest_error(error);
  const auto [code, status] = connect_code_of(error);
  const boost::json::object details{{"code", code}, {"message", plan::json_text(error.what())}};
  if (!is_stream()) return json_reply(status, details);
  send_frames("");
  connection.end(envelope(boost::json::serialize(boost::json::object{{"error", details}}), true));
  return std::nullopt;
}

}  // namespace hutch::runner::e2b
