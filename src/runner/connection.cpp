#include "runner/connection.h"

#include <poll.h>
#include <sys/socket.h>

#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/url/parse.hpp>

#include "protocol/json.h"
#include "sys/error.h"

namespace hutch::runner {
namespace {

namespace http = boost::beast::http;
using RequestParser = http::request_parser<http::string_body>;

constexpr uint32_t max_header_bytes = 16 * 1024;
constexpr std::chrono::seconds longest_pause{30};

std::string status_line(unsigned status) {
  return "HTTP/1.1 " + std::to_string(status) + " " + std::string(http::obsolete_reason(http::int_to_status(status))) +
         "\r\n";
}

// False if the parser needs more input.
bool feed(RequestParser& parser, std::string& input, size_t max_body_bytes) {
  if (input.empty()) return false;
  boost::system::error_code error;
  input.erase(0, parser.put(boost::asio::buffer(input), error));
  if (error == http::error::header_limit || (error == http::error::need_more && input.size() > max_header_bytes)) {
    throw ApiError(431, "header_too_large",
                   "the header is over the limit of " + std::to_string(max_header_bytes) + " bytes");
  }
  if (error == http::error::body_limit)
    throw ApiError(413, "too_large", "the body is over the limit of " + std::to_string(max_body_bytes) + " bytes");
  if (error && error != http::error::need_more)
    throw ApiError(400, "bad_request", "this is not valid HTTP: " + error.message());
  return !error;
}

Request request_of(http::request<http::string_body> message) {
  Request request{.method = message.method_string(), .target = message.target(), .body = std::move(message.body())};
  const auto url = boost::urls::parse_origin_form(request.target);
  if (!url) throw ApiError(400, "bad_request", "the path is not valid in a URL; percent-encode it");
  for (const auto& segment : url->segments()) request.path.push_back(segment);
  for (const auto& parameter : url->params()) request.query[parameter.key] = parameter.value;
  if (const auto key = message.find("Idempotency-Key"); key != message.end()) request.idempotency_key = key->value();
  return request;
}

}  // namespace

Reply Reply::json(unsigned status, const boost::json::value& value) {
  return {.status = status, .body = protocol::json_line(value)};
}

Reply Reply::of(const ApiError& error) {
  const boost::json::object details{{"code", error.code}, {"message", protocol::json_text(error.what())}};
  return json(error.status, boost::json::object{{"error", details}});
}

bool Connection::receive_more(bool within_request) {
  if (within_request && !sys::wait_readable(socket_, longest_pause))
    throw ApiError(408, "timeout", "the request stopped half-way");
  std::array<char, 16384> block;
  const ssize_t size = sys::attempt(::recv, socket_, block.data(), block.size(), 0);
  if (size > 0) input_.append(block.data(), size);
  if (size <= 0 && within_request) throw ApiError(400, "bad_request", "the request is cut short");
  return size > 0;
}

std::optional<Request> Connection::read_request(size_t max_body_bytes) {
  if (broken_ || streaming_ || !std::exchange(keep_alive_, false) || (input_.empty() && !receive_more(false)))
    return std::nullopt;
  RequestParser parser;
  parser.header_limit(max_header_bytes);
  parser.body_limit(max_body_bytes);
  while (!parser.is_header_done()) {
    if (!feed(parser, input_, max_body_bytes)) receive_more(true);
  }
  if (parser.get().count(http::field::transfer_encoding) > 0 && !parser.chunked())
    throw ApiError(400, "bad_request", "the only transfer encoding is chunked");
  if (boost::beast::iequals(parser.get()[http::field::expect], "100-continue")) transmit(status_line(100) + "\r\n");
  while (!parser.is_done()) {
    if (!feed(parser, input_, max_body_bytes)) receive_more(true);
  }
  chunked_ = parser.get().version() >= 11;
  // No route takes HEAD, and its peer would not read past the header of the refusal.
  keep_alive_ = chunked_ && parser.keep_alive() && parser.get().method() != http::verb::head;
  return request_of(parser.release());
}

void Connection::transmit(std::string_view bytes) {
  while (!bytes.empty() && !broken_) {
    const ssize_t size = sys::attempt(::send, socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    broken_ = size == -1;
    bytes.remove_prefix(broken_ ? 0 : size);
  }
}

void Connection::send(const Reply& reply) {
  std::string head = status_line(reply.status) + "Content-Type: " + reply.content_type +
                     "\r\nContent-Length: " + std::to_string(reply.body.size()) + "\r\n";
  if (reply.replayed) head += "Idempotent-Replayed: true\r\n";
  if (reply.status == 429) head += "Retry-After: 1\r\n";
  transmit(head + (keep_alive_ ? "\r\n" : "Connection: close\r\n\r\n") + reply.body);
}

void Connection::begin_stream() {
  streaming_ = true;
  transmit(status_line(200) + "Content-Type: application/x-ndjson\r\n" +
           (chunked_ ? "Transfer-Encoding: chunked\r\n" : "") + (keep_alive_ ? "\r\n" : "Connection: close\r\n\r\n"));
}

void Connection::send_lines(std::string_view lines) {
  std::array<char, 16> digits{};
  const std::string size(digits.data(), std::to_chars(digits.begin(), digits.end(), lines.size(), 16).ptr);
  if (!lines.empty()) transmit(chunked_ ? size + "\r\n" + std::string(lines) + "\r\n" : lines);
}

void Connection::end_stream() {
  streaming_ = false;
  if (chunked_) transmit("0\r\n\r\n");
}

bool Connection::is_open() const {
  pollfd state{.fd = socket_, .events = 0, .revents = 0};
  return !broken_ && sys::attempt(::poll, &state, 1, 0) == 0;
}

void Connection::linger() const {
  ::shutdown(socket_, SHUT_WR);
  std::array<char, 16384> block;
  const auto deadline = Clock::now() + std::chrono::seconds(1);
  while (Clock::now() < deadline && sys::wait_readable(socket_, Milliseconds(200)) &&
         ::recv(socket_, block.data(), block.size(), 0) > 0) {
  }
}

}  // namespace hutch::runner
