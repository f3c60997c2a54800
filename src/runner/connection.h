#pragma once

#include <boost/json/value.hpp>
#include <map>
#include <optional>
#include <stop_token>

#include "runner/api_error.h"
#include "sys/text.h"

namespace hutch::runner {

struct Request {
  std::string method;
  std::string target;
  Strings path;  // The decoded segments.
  std::map<std::string, std::string> query;
  std::optional<std::string> idempotency_key;
  std::string body;
};

struct Reply {
  unsigned status = 200;
  std::string body;
  std::string content_type = "application/json";
  bool replayed = false;

  static Reply json(unsigned status, const boost::json::value& value);
  static Reply of(const ApiError& error);
};

// The server's side of an HTTP/1 conversation, over a blocking socket that it doesn't own.
class Connection {
 public:
  Connection(int socket, std::stop_token stop) : socket_(socket), stop_(std::move(stop)) {}

  // Nothing once the peer is done. After it has thrown, only one reply may follow.
  std::optional<Request> read_request(size_t max_body_bytes);
  void send(const Reply& reply);

  // A reply of JSON lines. Unless it is ended, the peer sees a broken stream.
  void begin_stream();
  void send_lines(std::string_view lines);
  void end_stream();
  [[nodiscard]] bool is_streaming() const { return streaming_; }

  [[nodiscard]] bool is_open() const;
  [[nodiscard]] const std::stop_token& stop_token() const { return stop_; }
  // Lets a peer that is still sending finish, so that it gets to read its error.
  void linger() const;

 private:
  bool receive_more(bool within_request);
  void transmit(std::string_view bytes);

  int socket_;
  std::stop_token stop_;
  std::string input_;
  bool keep_alive_ = true;
  bool chunked_ = true;
  bool streaming_ = false;
  bool broken_ = false;
};

}  // namespace hutch::runner
