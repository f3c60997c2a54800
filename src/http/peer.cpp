#include "http/peer.h"

#include <boost/asio/write.hpp>
#include <boost/beast/core/buffers_to_string.hpp>
#include <boost/beast/http/chunk_encode.hpp>

#include "http/base64.h"
#include "sys/address.h"
#include "sys/error.h"
#include "sys/process.h"

namespace hutch::http {

std::string head_text(const beast::request_header<>& head) {
  return boost::beast::buffers_to_string(beast::fields::writer(head, head.version(), head.method()).get());
}

std::string head_text(const beast::response_header<>& head) {
  return boost::beast::buffers_to_string(beast::fields::writer(head, head.version(), head.result_int()).get());
}

std::string chunk_text(std::string_view data) {
  return boost::beast::buffers_to_string(beast::make_chunk(asio::buffer(data)));
}

Task<> Peer::start_tls(asio::ssl::context& trust, std::string host) {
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
  throw sys::Error(sys::format("TLS to {} failed: {}", host,
                               verdict != X509_V_OK
                                   ? sys::format("{}; for a private CA, set SSL_CERT_FILE or the relay's ca_file",
                                                 ::X509_verify_cert_error_string(verdict))
                                   : error.message()));
}

std::string fingerprint_of(const X509* certificate) {
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned size = 0;
  if (certificate != nullptr) ::X509_digest(certificate, ::EVP_sha256(), digest.data(), &size);
  return to_base64({reinterpret_cast<const char*>(digest.data()), size});
}

Task<> Peer::start_pinned_tls(asio::ssl::context& any, std::string fingerprint) {
  const Deadline deadline(socket_, std::chrono::seconds(10));
  tls_ = std::make_unique<asio::ssl::stream<Socket&>>(socket_, any);
  co_await tls_->async_handshake(asio::ssl::stream_base::client, asio::use_awaitable);
  if (fingerprint_of(::SSL_get0_peer_certificate(tls_->native_handle())) != fingerprint)
    throw sys::Error("its certificate is not the one that it announced");
}

Task<std::string_view> Peer::read_raw(size_t most) {
  if (input_.size() == 0) co_await fill(std::min(most, block_bytes));
  const std::string_view bytes = text_of(input_).substr(0, most);
  input_.consume(bytes.size());
  co_return bytes;
}

Task<> Peer::accept_tls(asio::ssl::context& identity, std::string early_bytes) {
  const Deadline deadline(socket_, std::chrono::seconds(30));
  tls_ = std::make_unique<asio::ssl::stream<Socket&>>(socket_, identity);
  const auto early = asio::buffer(early_bytes);
  co_await tls_->async_handshake(asio::ssl::stream_base::server, early, asio::use_awaitable);
}

Task<> Peer::end_tls() {
  if (!tls_) co_return;
  ::SSL_set_shutdown(tls_->native_handle(), SSL_RECEIVED_SHUTDOWN);
  const Deadline deadline(socket_, std::chrono::seconds(1));
  ErrorCode ignored;
  co_await tls_->async_shutdown(into(ignored));
}

Task<> Peer::send(std::string_view bytes) {
  if (tls_) {
    co_await asio::async_write(*tls_, asio::buffer(bytes), asio::use_awaitable);
  } else {
    co_await asio::async_write(socket_, asio::buffer(bytes), asio::use_awaitable);
  }
}

Task<bool> Peer::fill(size_t most, bool within_message) {
  std::optional<Deadline> deadline;
  if (patience && within_message) deadline.emplace(socket_, *patience);
  ErrorCode error;
  const auto room = input_.prepare(most);
  size_t size = 0;
  if (tls_) {
    size = co_await tls_->async_read_some(room, into(error));
  } else {
    size = co_await socket_.async_read_some(room, into(error));
  }
  input_.commit(size);
  if (deadline && error == asio::error::operation_aborted) throw BadMessage(408, "the request stopped half-way");
  if (error && error != asio::error::eof && error != asio::ssl::error::stream_truncated)
    throw boost::system::system_error(error);
  co_return !error;
}

// False if the parser needs more input.
template <bool is_request>
bool Peer::parse_buffered(Parser<is_request>& parser) {
  if (input_.size() == 0) return false;
  ErrorCode error;
  input_.consume(parser.put(input_.data(), error));
  if (!error) return true;
  const bool too_long =
      error == beast::error::header_limit || (error == beast::error::need_more && input_.size() > parser.header_bytes);
  if (too_long) {
    throw BadMessage(is_request ? 431 : 502,
                     sys::format("the header is over the limit of {} bytes", parser.header_bytes));
  }
  if (error == beast::error::body_limit)
    throw BadMessage(413, sys::format("the body is over the limit of {} bytes", parser.body_bytes));
  if (error != beast::error::need_more)
    throw BadMessage(is_request ? 400 : 502, "this is not valid HTTP: " + error.message());
  return false;
}

template <bool is_request>
Task<bool> Peer::read_header(Parser<is_request>& parser) {
  while (!parser.is_header_done()) {
    if (parse_buffered(parser)) continue;
    const bool more = co_await fill(4096, parser.got_some());
    if (!more && !parser.got_some()) co_return false;
    if (!more) throw BadMessage(is_request ? 400 : 502, "the header is cut short");
  }
  // Beast accepts other codings, on whose framing two servers may disagree.
  const auto& header = parser.get();
  const size_t codings = header.count(beast::field::transfer_encoding);
  if (codings > 1 || (codings == 1 && !boost::beast::iequals(header[beast::field::transfer_encoding], "chunked"))) {
    throw BadMessage(is_request ? 400 : 502, "the only Transfer-Encoding supported is chunked");
  }
  co_return true;
}

template <bool is_request>
Task<> Peer::read_more(Parser<is_request>& parser) {
  parser.eager(true);
  for (const size_t before = parser.get().body().size(); !parser.is_done() && parser.get().body().size() == before;) {
    if (parse_buffered(parser)) continue;
    if (parser.get().body().size() != before) break;
    const bool more = co_await fill(block_bytes);
    ErrorCode error;
    if (!more) parser.put_eof(error);
    if (error) throw BadMessage(is_request ? 400 : 502, "the body is cut short");
  }
}

template <bool is_request>
Task<> Peer::pass_body(Parser<is_request>& parser, Peer& to, bool chunked, uint64_t& count, Filter filter,
                       std::string head) {
  Buffer& body = parser.get().body();
  parser.eager(true);
  if (!parser.is_done()) parse_buffered(parser);
  for (bool is_last = false; !is_last;) {
    if (body.size() == 0 && head.empty()) co_await read_more(parser);
    is_last = parser.is_done();
    std::string made = filter ? filter(text_of(body), is_last) : "";
    std::string_view piece = filter ? made : text_of(body);
    count += piece.size();
    if (chunked) piece = made = (piece.empty() ? "" : chunk_text(piece)) + (is_last ? "0\r\n\r\n" : "");
    if (!head.empty()) piece = made = std::exchange(head, {}).append(piece);
    if (!piece.empty()) co_await to.send(piece);
    body.clear();
  }
  if (input_.size() == 0) input_.shrink_to_fit();
}

Task<> Peer::read_body(Parser<true>& parser) {
  parser.eager(true);
  while (!parser.is_done()) {
    if (parse_buffered(parser)) continue;
    const bool more = co_await fill(16384);
    if (!more) throw BadMessage(400, "the request is cut short");
  }
}

Task<> Peer::pour_into(Peer& to, uint64_t& count, Filter filter) {
  for (bool more = true; more;) {
    const std::string made = filter ? filter(text_of(input_), false) : "";
    const std::string_view piece = filter ? made : text_of(input_);
    if (!piece.empty()) co_await to.send(piece);
    count += input_.size();
    input_.clear();
    more = co_await fill(16384, false);
  }
  ErrorCode ignored;
  to.socket_.shutdown(Socket::shutdown_send, ignored);
}

Task<> Peer::linger() {
  co_await end_tls();
  ErrorCode error;
  socket_.shutdown(Socket::shutdown_send, error);
  for (const auto end = Clock::now() + std::chrono::seconds(1); !error && Clock::now() < end;) {
    const Deadline deadline(socket_, Milliseconds(200));
    co_await socket_.async_read_some(input_.prepare(16384), into(error));
  }
}

template Task<bool> Peer::read_header(Parser<true>&);
template Task<bool> Peer::read_header(Parser<false>&);
template Task<> Peer::pass_body(Parser<true>&, Peer&, bool, uint64_t&, Filter, std::string);
template Task<> Peer::pass_body(Parser<false>&, Peer&, bool, uint64_t&, Filter, std::string);
template Task<> Peer::read_more(Parser<true>&);
template Task<> Peer::read_more(Parser<false>&);

std::string Peer::take_buffered() {
  std::string bytes(text_of(input_));
  input_ = Buffer();
  return bytes;
}

bool Peer::is_idle() const {
  return input_.size() == 0 && !sys::wait_readable(socket_.native_handle(), Milliseconds(0));
}

}  // namespace hutch::http
