#include "gateway/http.h"

#include <array>
#include <boost/asio/write.hpp>
#include <charconv>

#include "sys/error.h"
#include "sys/process.h"

namespace hutch::gateway {
namespace {

std::string as_chunk(std::string_view data) {
  std::array<char, 16> digits{};
  const std::string size(digits.data(), std::to_chars(digits.begin(), digits.end(), data.size(), 16).ptr);
  return size + "\r\n" + std::string(data) + "\r\n";
}

std::string_view text_of(const Buffer& buffer) {
  return {static_cast<const char*>(buffer.data().data()), buffer.size()};
}

}  // namespace

Task<> HttpPeer::start_tls(asio::ssl::context& trust, std::string host) {
  tls_ = std::make_unique<asio::ssl::stream<Socket&>>(socket_, trust);
  SSL* const session = tls_->native_handle();
  const bool named =
      sys::Address::parse(host)
          ? ::X509_VERIFY_PARAM_set1_ip_asc(::SSL_get0_param(session), host.c_str()) == 1
          : ::SSL_set1_host(session, host.c_str()) == 1 && SSL_set_tlsext_host_name(session, host.c_str()) == 1;
  if (!named) throw sys::Error("cannot set up TLS for " + host);
  tls_->set_verify_mode(asio::ssl::verify_peer);
  ErrorCode error;
  co_await tls_->async_handshake(asio::ssl::stream_base::client, into(error));
  if (!error) co_return;
  const long verdict = ::SSL_get_verify_result(session);
  throw sys::Error("TLS to " + host + " failed: " +
                   (verdict != X509_V_OK ? std::string(::X509_verify_cert_error_string(verdict)) +
                                               "; for a private CA, set the relay's ca_file"
                                         : error.message()));
}

Task<> HttpPeer::send(std::string_view bytes) {
  if (tls_) {
    co_await asio::async_write(*tls_, asio::buffer(bytes), asio::use_awaitable);
  } else {
    co_await asio::async_write(socket_, asio::buffer(bytes), asio::use_awaitable);
  }
}

Task<bool> HttpPeer::fill(size_t most) {
  ErrorCode error;
  const auto room = input_.prepare(most);
  size_t size = 0;
  if (tls_) {
    size = co_await tls_->async_read_some(room, into(error));
  } else {
    size = co_await socket_.async_read_some(room, into(error));
  }
  input_.commit(size);
  if (error && error != asio::error::eof && error != asio::ssl::error::stream_truncated)
    throw boost::system::system_error(error);
  co_return !error;
}

// False if the parser needs more input.
template <bool is_request>
bool HttpPeer::parse_buffered(Parser<is_request>& parser) {
  if (input_.size() == 0) return false;
  ErrorCode error;
  input_.consume(parser.put(input_.data(), error));
  if (!error) return true;
  const bool too_long =
      error == http::error::header_limit || (error == http::error::need_more && input_.size() > max_header_bytes);
  if (too_long)
    throw BadMessage(is_request ? 431 : 502, "the header is over " + std::to_string(max_header_bytes) + " bytes");
  if (error != http::error::need_more) throw BadMessage(is_request ? 400 : 502, "malformed HTTP: " + error.message());
  return false;
}

template <bool is_request>
Task<bool> HttpPeer::read_header(Parser<is_request>& parser) {
  while (!parser.is_header_done()) {
    if (parse_buffered(parser)) continue;
    const bool more = co_await fill(4096);
    if (!more && !parser.got_some()) co_return false;
    if (!more) throw BadMessage(is_request ? 400 : 502, "the header is cut short");
  }
  // Beast accepts other codings, on whose framing two servers may disagree.
  const auto& header = parser.get();
  const size_t codings = header.count(http::field::transfer_encoding);
  if (codings > 1 || (codings == 1 && !boost::beast::iequals(header[http::field::transfer_encoding], "chunked"))) {
    throw BadMessage(is_request ? 400 : 502, "the only Transfer-Encoding supported is chunked");
  }
  co_return true;
}

template <bool is_request>
Task<> HttpPeer::pass_body(Parser<is_request>& parser, HttpPeer& to, bool chunked, uint64_t& count) {
  parser.eager(true);
  Buffer& body = parser.get().body();
  while (!parser.is_done()) {
    const bool progressed = parse_buffered(parser);
    if (body.size() > 0) {
      const std::string chunk = chunked ? as_chunk(text_of(body)) : "";
      co_await to.send(chunked ? std::string_view(chunk) : text_of(body));
      count += body.size();
      body.clear();
    }
    if (progressed) continue;
    const bool more = co_await fill(65536);
    ErrorCode error;
    if (!more) parser.put_eof(error);
    if (error) throw BadMessage(is_request ? 400 : 502, "the body is cut short");
  }
  if (chunked) co_await to.send("0\r\n\r\n");
  if (input_.size() == 0) input_.shrink_to_fit();
}

template Task<bool> HttpPeer::read_header(Parser<true>&);
template Task<bool> HttpPeer::read_header(Parser<false>&);
template Task<> HttpPeer::pass_body(Parser<true>&, HttpPeer&, bool, uint64_t&);
template Task<> HttpPeer::pass_body(Parser<false>&, HttpPeer&, bool, uint64_t&);

std::string HttpPeer::take_buffered() {
  std::string bytes(text_of(input_));
  input_ = Buffer();
  return bytes;
}

bool HttpPeer::is_idle() const {
  return input_.size() == 0 && !sys::wait_readable(socket_.native_handle(), Milliseconds(0));
}

}  // namespace hutch::gateway
