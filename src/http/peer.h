#pragma once

#include "http/asio.h"
// After asio.h.
#include <boost/asio/ssl/stream.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/basic_dynamic_body.hpp>
#include <boost/beast/http/parser.hpp>

namespace hutch::http {

namespace beast = boost::beast::http;
using Buffer = boost::beast::flat_buffer;
using Body = beast::basic_dynamic_body<Buffer>;

constexpr uint32_t max_header_bytes = 64 * 1024;

template <bool is_request>
struct Parser : beast::parser<is_request, Body> {
  explicit Parser(uint32_t most_header_bytes = max_header_bytes, uint64_t most_body_bytes = UINT64_MAX)
      : header_bytes(most_header_bytes), body_bytes(most_body_bytes) {
    this->header_limit(header_bytes);
    this->body_limit(body_bytes);
  }

  uint32_t header_bytes;
  uint64_t body_bytes;
};

// A request or response that can't be passed on, and the status that says so.
struct BadMessage : std::runtime_error {
  BadMessage(unsigned code, const std::string& why) : std::runtime_error(why), status(code) {}
  unsigned status;
};

// As they go on the wire.
std::string head_text(const beast::request_header<>& head);
std::string head_text(const beast::response_header<>& head);
std::string fingerprint_of(const X509* certificate);
std::string chunk_text(std::string_view data);  // Empty data makes the last chunk.

inline std::string_view text_of(const Buffer& buffer) {
  return {static_cast<const char*>(buffer.data().data()), buffer.size()};
}

// Rewrites bytes on their way. It may hold some back until it has seen more.
using Filter = std::function<std::string(std::string_view bytes, bool is_last)>;

// One end of an HTTP/1 conversation, over a socket that it doesn't own.
class Peer {
 public:
  explicit Peer(Socket& socket) : socket_(socket) {}

  // Verifies the certificate against `host`.
  Task<> start_tls(asio::ssl::context& trust, std::string host);

  // Trusts only the certificate with this `fingerprint`.
  Task<> start_pinned_tls(asio::ssl::context& any, std::string fingerprint);
  // As the server. `early_bytes` were already read from the socket.
  Task<> accept_tls(asio::ssl::context& identity, std::string early_bytes);

  Task<> send(std::string_view bytes);

  // False if the peer closed before it sent anything.
  template <bool is_request>
  Task<bool> read_header(Parser<is_request>& parser);

  // Passes the rest of a message on as it arrives, re-framed, and adds the size of its body to `count`.
  // `head` goes first, in one piece with what has arrived already.
  template <bool is_request>
  Task<> pass_body(Parser<is_request>& parser, Peer& to, bool chunked, uint64_t& count, Filter filter = {},
                   std::string head = "");

  // Adds to a message's body, or finds its end. The message must not be done.
  template <bool is_request>
  Task<> read_more(Parser<is_request>& parser);

  // Up to `most` bytes as they are, which are valid until the next read. Empty at the end of the input.
  Task<std::string_view> read_raw(size_t most);
  // Reads the rest of a request into its body.
  Task<> read_body(Parser<true>& parser);
  // Passes bytes on as they are until this peer closes, as after an upgrade.
  Task<> pour_into(Peer& to, uint64_t& count, Filter filter = {});
  // Ends our side, and reads on for a while: closing with input unread would reset the connection,
  // and the peer would lose our last response.
  Task<> linger();

  // Tells a TLS peer that nothing was cut off, and does not wait for its answer.
  Task<> end_tls();

  // If set, how long a message may stop half-way.
  std::optional<Milliseconds> patience;

  size_t block_bytes = 65536;  // The most of a body that one read takes.

  std::string take_buffered();
  // Bytes that another Peer had read from the socket.
  void put_back(std::string_view bytes) {
    input_.commit(asio::buffer_copy(input_.prepare(bytes.size()), asio::buffer(bytes)));
  }
  [[nodiscard]] bool uses_tls() const { return tls_ != nullptr; }

  // False if the peer has closed, or sent something unasked.
  [[nodiscard]] bool is_idle() const;

 private:
  template <bool is_request>
  bool parse_buffered(Parser<is_request>& parser);
  // False at the end of the input.
  Task<bool> fill(size_t most, bool within_message = true);

  Socket& socket_;
  std::unique_ptr<asio::ssl::stream<Socket&>> tls_;
  Buffer input_;
};

}  // namespace hutch::http
