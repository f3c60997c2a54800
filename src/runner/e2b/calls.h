#pragma once

#include "runner/api/fields.h"
#include "runner/e2b/framing.h"

namespace hutch::runner::e2b {

// As E2B's REST routes report one.
Reply rest_error(const ApiError& error);
// Clients know both by the words "was not found", and report a timeout.
ApiError sandbox_is_gone();
ApiError sandbox_is_paused();
// 2026-01-31T12:00:00.000Z.
std::string iso_time(int64_t unix_milliseconds);

// One call of Connect's protocol, in JSON.
class Call {
 public:
  Call(const Request& asked, http::Stream& peer) : request(asked), connection(peer) {}

  // The request's one message.
  Fields message();
  // Each of a stream of them.
  void messages(const std::function<void(const Fields&)>& each);
  // The user that it is for, or empty for the template's.
  [[nodiscard]] std::string user() const;
  [[nodiscard]] std::optional<Clock::time_point> deadline() const;

  // For a stream of replies. The first takes them in their envelopes.
  void send_frames(std::string_view frames);
  void send(const boost::json::value& message) { send_frames(envelope(boost::json::serialize(message))); }
  // Call it while waiting. It sends `keepalive` when that is due, and throws at the deadline or if the peer has gone.
  void wait_on(const boost::json::value& keepalive);

  // The reply, or nothing if it has ended a stream.
  std::optional<Reply> finish(const boost::json::value& message = {});
  std::optional<Reply> fail(const ApiError& error);

  const Request& request;
  http::Stream& connection;

 private:
  [[nodiscard]] bool is_stream() const { return request.field("content-type").starts_with("application/connect+"); }

  Clock::time_point began_ = Clock::now();
  Clock::time_point last_sent_ = began_;
};

}  // namespace hutch::runner::e2b
