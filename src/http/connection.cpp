#include "http/connection.h"

// After asio.h.
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/sendfile.h>

#include <boost/asio/post.hpp>
#include <boost/asio/use_future.hpp>
#include <boost/beast/core/buffers_to_string.hpp>
#include <boost/url.hpp>

#include "sys/error.h"

namespace hutch::http {
namespace {

constexpr uint32_t max_request_header_bytes = 16 * 1024;
constexpr size_t transfer_block_bytes = size_t{512} * 1024;
constexpr std::chrono::seconds usual_patience{30};

Request request_of(const beast::request_header<>& head) {
  Request request{.method = head.method_string(), .target = head.target()};
  for (const auto& field : head) request.fields.emplace(sys::lowercase(field.name_string()), field.value());
  const auto url = boost::urls::parse_origin_form(request.target);
  request.is_well_formed = url.has_value();
  if (!url) return request;
  for (const auto& segment : url->segments()) request.path.push_back(segment);
  boost::urls::encoding_opts as_form;
  as_form.space_as_plus = true;
  for (const auto& parameter : url->encoded_params())
    request.query.emplace(parameter.key.decode(as_form), parameter.value.decode(as_form));
  return request;
}

}  // namespace

Connection::Connection(Socket socket, const Server::Options& options, asio::ssl::context& for_upstreams)
    : socket_(std::move(socket)), options_(options), for_upstreams_(for_upstreams) {
  if (!options.is_tcp) return;
  const int on = 1;
  ::setsockopt(descriptor_, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  ::setsockopt(descriptor_, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on);
}

Task<> Connection::converse(std::optional<Reply> refusal) {
  try {
    if (options_.identity != nullptr) co_await peer_.accept_tls(options_.identity->state().context, "");
    while (!refusal && keep_alive_ && !streaming_ && !broken_) refusal = co_await answer_one();
  } catch (const BadMessage& bad) {
    refusal = options_.refusal(bad.status, bad.what());
  } catch (const boost::system::system_error&) {
    broken_ = true;  // The peer is gone.
  }
  keep_alive_ = false;
  if (refusal) co_await transmit(text_of(*refusal));
  if (broken_ || streaming_) co_return;
  if (refusal || has_unread_body()) {
    co_await peer_.linger();
  } else {
    co_await peer_.end_tls();
  }
}

void Connection::wind_down(Socket::shutdown_type how) {
  stop_.request_stop();
  ErrorCode ignored;
  socket_.shutdown(how, ignored);
}

// Returns a refusal, which ends the connection.
Task<std::optional<Reply>> Connection::answer_one() {
  parser_.reset();
  unread_.reset();
  peer_.patience = usual_patience;
  auto parser = std::make_unique<Parser<true>>(max_request_header_bytes);
  {
    std::optional<Deadline> idle;
    if (options_.is_tcp) idle.emplace(socket_, std::chrono::seconds(std::exchange(is_new_, false) ? 20 : 900));
    keep_alive_ = co_await peer_.read_header(*parser);
  }
  if (!keep_alive_) co_return std::nullopt;
  parser_ = std::move(parser);
  const auto& head = parser_->get();
  Request request = request_of(head);
  Server::Screening screening = options_.screen ? options_.screen(request) : Server::Screening();
  if (screening.refusal) co_return std::move(screening.refusal);
  awaits_invitation_ = boost::beast::iequals(head[beast::field::expect], "100-continue");
  if (screening.leaves_body) {
    peer_.patience = std::chrono::minutes(10);
  } else {
    if (!request.is_well_formed) throw BadMessage(400, "the path is not valid in a URL; percent-encode it");
    if (parser_->content_length().value_or(0) > options_.max_body_bytes)
      throw BadMessage(413, sys::format("the body is over the limit of {} bytes", options_.max_body_bytes));
    parser_->body_limit(parser_->body_bytes = options_.max_body_bytes);
    co_await invite_body();
    co_await peer_.read_body(*parser_);
    request.body = boost::beast::buffers_to_string(head.body().data());
  }
  chunked_ = head.version() >= 11;
  // The peer of a HEAD would not read past the header of a reply.
  keep_alive_ = chunked_ && parser_->keep_alive() && head.method() != beast::verb::head;

  if (!worker_) worker_.emplace(1);
  Task<std::optional<Reply>> handling = handle(std::move(request));
  const std::optional<Reply> reply = co_await asio::co_spawn(*worker_, std::move(handling), asio::use_awaitable);
  keep_alive_ &= !has_unread_body();
  if (!reply) co_return std::nullopt;
  std::string text = streaming_ ? framed(reply->body) : text_of(*reply);
  co_await transmit(std::move(text));
  co_return std::nullopt;
}

Task<std::optional<Reply>> Connection::handle(Request request) { co_return options_.handle(request, *this); }

Task<> Connection::invite_body() {
  if (std::exchange(awaits_invitation_, false)) co_await peer_.send("HTTP/1.1 100 Continue\r\n\r\n");
}

void Connection::begin(std::string_view content_type, const HeaderFields& fields) {
  streaming_ = true;
  auto head = head_of({.content_type = std::string(content_type), .fields = fields});
  if (chunked_) head.set(beast::field::transfer_encoding, "chunked");
  transmit_from_handler(head_text(head));
}

void Connection::send(std::string_view bytes) {
  if (!bytes.empty()) transmit_from_handler(framed(bytes));
}

void Connection::end(std::string_view last_bytes) {
  streaming_ = false;
  transmit_from_handler((last_bytes.empty() ? "" : framed(last_bytes)) + framed(""));
}

void Connection::send_file(const Reply& head, int file, uint64_t offset, uint64_t size) {
  streaming_ = true;
  auto fields = head_of(head);
  fields.set(beast::field::content_length, std::to_string(size));
  transmit_from_handler(head_text(fields));
  for (auto at = static_cast<off_t>(offset); size > 0 && !broken_;) {
    ssize_t sent = 0;
    if (peer_.uses_tls()) {
      std::string block(std::min<uint64_t>(size, transfer_block_bytes), '\0');
      sent = sys::attempt(::pread, file, block.data(), block.size(), at);
      block.resize(std::max<ssize_t>(sent, 0));
      at += sent;
      transmit_from_handler(std::move(block));
    } else if (sent = sys::attempt(::sendfile, descriptor_, file, &at, size); sent == -1 && errno == EAGAIN) {
      pollfd room{.fd = descriptor_, .events = POLLOUT, .revents = 0};
      sys::attempt(::poll, &room, 1, -1);
      continue;
    }
    broken_ |= sent <= 0;  // Also if the file has shrunk: the reply must not look whole.
    size -= std::max<ssize_t>(sent, 0);
  }
  streaming_ = false;
}

Task<std::string_view> Connection::read_piece() {
  co_await invite_body();
  if (!unread_ && parser_->content_length()) unread_ = *parser_->content_length();
  if (!has_unread_body()) co_return "";
  peer_.block_bytes = transfer_block_bytes;
  if (unread_) {
    const std::string_view piece = co_await peer_.read_raw(*unread_);
    if (piece.empty()) throw BadMessage(400, "the body is cut short");
    *unread_ -= piece.size();
    co_return piece;
  }
  Buffer& body = parser_->get().body();
  body.clear();
  co_await peer_.read_more(*parser_);
  co_return http::text_of(body);
}

std::string_view Connection::read() try {
  return asio::co_spawn(loop_, read_piece(), asio::use_future).get();
} catch (const std::exception& error) {
  keep_alive_ = false;
  throw sys::Error(error.what(), EBADMSG);
}

void Connection::forward(Upstream upstream, const HeaderFields& changes) {
  const int descriptor = upstream.socket.get();
  // Asio may close its own at any time, and the number could then be another's.
  auto socket = std::make_shared<Socket>(loop_, protocol_of(AF_INET), sys::duplicate(descriptor).release());
  std::future<void> done = asio::co_spawn(loop_, relay(*socket, upstream.fingerprint, changes), asio::use_future);
  while (done.wait_for(Milliseconds(250)) == std::future_status::timeout) {
    pollfd peer{.fd = descriptor_, .events = POLLRDHUP, .revents = 0};
    if (sys::attempt(::poll, &peer, 1, 0) != 0) ::shutdown(descriptor, SHUT_RDWR);
    pollfd server{.fd = descriptor, .events = 0, .revents = 0};
    if (is_upgraded_ && sys::attempt(::poll, &server, 1, 0) != 0) ::shutdown(descriptor_, SHUT_RD);
  }
  asio::post(loop_, [socket = std::move(socket)] {});
  try {
    done.get();
  } catch (const std::exception& error) {
    keep_alive_ = false;
    if (!streaming_) throw sys::Error(error.what());
  }
}

Task<> Connection::relay(Socket& socket, std::string fingerprint, HeaderFields changes) {
  Peer there(socket);
  if (!fingerprint.empty()) co_await there.start_pinned_tls(for_upstreams_, fingerprint);
  beast::request_header<> head = parser_->get().base();
  for (const auto& [name, value] : changes) value.empty() ? static_cast<void>(head.erase(name)) : head.set(name, value);
  head.erase(beast::field::expect);
  head.set(beast::field::connection, parser_->upgrade() ? "upgrade" : "close");
  co_await invite_body();
  try {
    uint64_t count = 0;
    std::string text = head_text(head);
    co_await peer_.pass_body(*parser_, there, parser_->chunked(), count, Filter(), std::move(text));
  } catch (const boost::system::system_error&) {
    keep_alive_ = false;  // The server may have answered before it read all.
  }
  co_await relay_reply(socket, there);
}

Task<> Connection::relay_reply(Socket& socket, Peer& there) {
  std::optional<Parser<false>> reply;
  do {
    reply.emplace().skip(parser_->get().method() == beast::verb::head);
    const bool has_come = co_await there.read_header(*reply);
    if (!has_come) throw BadMessage(502, "it closed the connection without a reply");
  } while (reply->get().result_int() < 200 && reply->get().result_int() != 101);
  beast::response_header<> head = reply->get().base();
  head.version(11);
  uint64_t count = 0;
  if (head.result_int() == 101) {
    if (!parser_->upgrade()) throw BadMessage(502, "it switched protocols unasked");
    is_upgraded_ = streaming_ = true;
    co_await transmit(head_text(head));
    // The peer's descriptor must stay open, since the handler watches it. After a failure it ends the other half.
    Socket spare(loop_);
    Task<> out = peer_.pour_into(there, count);
    Task<> back = there.pour_into(peer_, count);
    co_await run_both(socket, spare, std::move(out), std::move(back));
    co_return;
  }
  const bool is_chunked = chunked_ && !reply->is_done() && !reply->content_length();
  for (const auto field : {beast::field::connection, beast::field::keep_alive, beast::field::transfer_encoding})
    head.erase(field);
  if (is_chunked) head.set(beast::field::transfer_encoding, "chunked");
  if (!keep_alive_) head.set(beast::field::connection, "close");
  streaming_ = true;
  std::string text = head_text(head);
  co_await there.pass_body(*reply, peer_, is_chunked, count, Filter(), std::move(text));
  streaming_ = false;
}

bool Connection::is_open() const {
  // Over TCP, a peer that has gone looks like one that has only stopped sending.
  const bool heeds_end = options_.is_tcp && !stop_.stop_requested();
  pollfd state{.fd = descriptor_, .events = static_cast<short>(heeds_end ? POLLRDHUP : 0), .revents = 0};
  return !broken_ && sys::attempt(::poll, &state, 1, 0) == 0;
}

beast::response_header<> Connection::head_of(const Reply& reply) const {
  beast::response_header<> head;
  head.result(reply.status);
  head.set(beast::field::content_type, reply.content_type);
  if (!keep_alive_) head.set(beast::field::connection, "close");
  for (const auto& [name, value] : reply.fields) head.set(name, value);
  return head;
}

std::string Connection::text_of(const Reply& reply) const {
  auto head = head_of(reply);
  if (reply.status != 204) head.set(beast::field::content_length, std::to_string(reply.body.size()));
  return head_text(head) + reply.body;
}

std::string Connection::framed(std::string_view bytes) const {
  return chunked_ ? chunk_text(bytes) : std::string(bytes);
}

Task<> Connection::transmit(std::string bytes) {
  try {
    if (!broken_) co_await peer_.send(bytes);
  } catch (const boost::system::system_error&) {
    broken_ = true;
  }
}

void Connection::transmit_from_handler(std::string bytes) {
  asio::co_spawn(loop_, transmit(std::move(bytes)), asio::use_future).get();
}

}  // namespace hutch::http
