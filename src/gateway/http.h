#pragma once

#include "gateway/asio.h"
// After asio.h.
#include <boost/asio/ssl/stream.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/basic_dynamic_body.hpp>
#include <boost/beast/http/parser.hpp>

namespace hutch::gateway {

namespace http = boost::beast::http;
using Buffer = boost::beast::flat_buffer;
using Body = http::basic_dynamic_body<Buffer>;

constexpr uint32_t max_header_bytes = 64 * 1024;

template <bool is_request>
struct Parser : http::parser<is_request, Body> {
  Parser() {
    this->header_limit(max_header_bytes);
    this->body_limit(UINT64_MAX);
  }
};

// A request or response that can't be passed on, and the status that says so.
struct BadMessage : std::runtime_error {
  BadMessage(unsigned code, const std::string& why) : std::runtime_error(why), status(code) {}
  unsigned status;
};

// One end of an HTTP/1 conversation, over a socket that it doesn't own.
class HttpPeer {
 public:
  explicit HttpPeer(Socket& socket) : socket_(socket) {}

  // Verifies the certificate against `host`.
  Task<> start_tls(asio::ssl::context& trust, std::string host);

  Task<> send(std::string_view bytes);

  // False if the peer closed before it sent anything.
  template <bool is_request>
  Task<bool> read_header(Parser<is_request>& parser);

  // Passes the rest of a message on as it arrives, re-framed, and adds the size of its body to `count`.
  template <bool is_request>
  Task<> pass_body(Parser<is_request>& parser, HttpPeer& to, bool chunked, uint64_t& count);

  std::string take_buffered();
  [[nodiscard]] bool uses_tls() const { return tls_ != nullptr; }

  // False if the peer has closed, or sent something unasked.
  [[nodiscard]] bool is_idle() const;

 private:
  template <bool is_request>
  bool parse_buffered(Parser<is_request>& parser);
  Task<bool> fill(size_t most);

  Socket& socket_;
  std::unique_ptr<asio::ssl::stream<Socket&>> tls_;
  Buffer input_;
};

}  // namespace hutch::gateway
