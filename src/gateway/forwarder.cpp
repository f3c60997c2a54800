#include "gateway/forwarder.h"

#include <algorithm>
#include <boost/beast/http/rfc7230.hpp>

#include "gateway/splice.h"
#include "sys/error.h"

namespace hutch::gateway {
namespace {

constexpr uint64_t least_spliced_bytes = uint64_t{2} * max_header_bytes;

// The fields that pass from one hop to the next. The framing is written anew.
std::string end_to_end_fields(const http::fields& fields) {
  using enum http::field;
  http::token_list named(fields[connection]);
  std::string text;
  for (const auto& field : fields) {
    constexpr std::array for_one_hop{connection,         keep_alive, proxy_connection, proxy_authorization,
                                     proxy_authenticate, te,         trailer,          transfer_encoding,
                                     content_length,     upgrade,    expect,           host};
    if (std::ranges::count(for_one_hop, field.name()) > 0 || named.exists(field.name_string())) continue;
    text += std::string(field.name_string()) + ": " + std::string(field.value()) + "\r\n";
  }
  return text;
}

std::string framing(bool chunked, boost::optional<uint64_t> length) {
  if (chunked) return "Transfer-Encoding: chunked\r\n";
  return length ? "Content-Length: " + std::to_string(*length) + "\r\n" : "";
}

}  // namespace

Task<> Forwarder::serve(std::unique_ptr<Forwarder> self) {
  unsigned status = 502;
  std::string why;
  const Visit& visit = self->visit_;
  try {
    co_await self->serve_requests();
    co_return;
  } catch (const Refused& refused) {
    const protocol::Refusal& refusal = refused.refusal;
    status = visit->host.empty() ? 429 : 403;
    why = refusal.reason;
    if (status == 403) {
      visit.deny(refusal);
      why = "blocked " + protocol::host_port_text(visit->host, visit->port) + ": " + why +
            (refusal.fix.empty() ? "" : "; to permit it: " + refusal.fix);
    }
  } catch (const BadMessage& bad) {
    status = bad.status;
    why = bad.what();
    visit->outcome = "failed";
  } catch (const std::exception& error) {
    why = error.what();
    visit->outcome = "failed";
  }
  visit->may_send_more = false;
  if (!self->answering_) co_await self->refuse(status, why);
}

Task<> Forwarder::serve_requests() {
  visit_.check_room();
  for (bool more = true; more;) {
    answering_ = false;
    const auto request = std::make_unique<Parser<true>>();
    more = co_await client_.read_header(*request);
    if (more) more = co_await handle(*request);
  }
}

Task<> Forwarder::refuse(unsigned status, std::string why) {
  const std::string line = "hutch: " + sys::printable(why);
  // In the status line too: it is all that most clients show of a failed CONNECT.
  const std::string response = "HTTP/1.1 " + std::to_string(status) + " " + line +
                               "\r\nContent-Type: text/plain; charset=utf-8\r\n" + framing(false, line.size() + 1) +
                               "Connection: close\r\n\r\n" + line + "\n";
  co_await client_.send(response);
  // Closing with input unread would reset the connection, and lose the response.
  socket_.shutdown(Socket::shutdown_send);
  std::string block(16384, '\0');
  for (int blocks = 0; blocks < 1024; ++blocks)
    co_await socket_.async_read_some(asio::buffer(block), asio::use_awaitable);
}

Task<> Forwarder::connect(Destination destination, asio::ssl::context* trust) {
  const std::string place = protocol::host_port_text(destination.host, destination.port);
  if (server_ && server_->place == place && server_->peer.is_idle()) co_return;
  server_.reset();
  Dialed dialed = co_await dial(context_, destination, trust == nullptr);
  server_ = std::make_unique<Server>(std::move(dialed));
  server_->place = place;
  if (trust != nullptr) co_await server_->peer.start_tls(*trust, destination.host);
}

Task<bool> Forwarder::exchange(Parser<true>& request, std::string target, std::string extra_fields) {
  const auto& header = request.get();
  if (!request.is_done() && header.count(http::field::expect) > 0)
    co_await client_.send("HTTP/1.1 100 Continue\r\n\r\n");
  const std::string head = std::string(header.method_string()) + " " + target + " HTTP/1.1\r\n" + extra_fields +
                           end_to_end_fields(header) + framing(request.chunked(), request.content_length()) + "\r\n";
  try {
    co_await server_->peer.send(head);
    visit_->sent += head.size();
    co_await client_.pass_body(request, server_->peer, request.chunked(), visit_->sent);
  } catch (const boost::system::system_error&) {
    // The server may have answered early, and closed.
    ErrorCode ignored;
    server_->dialed.socket.shutdown(Socket::shutdown_send, ignored);
  }
  co_return co_await pass_response(request);
}

Task<bool> Forwarder::pass_response(Parser<true>& request) {
  // If a kept connection turns out closed, so is the client's: it knows whether it may retry.
  answering_ = std::exchange(server_->was_used, true);
  std::unique_ptr<Parser<false>> response;
  do {
    response = std::make_unique<Parser<false>>();
    response->skip(request.get().method() == http::verb::head);
    const bool answered = co_await server_->peer.read_header(*response);
    if (!answered) throw sys::Error(server_->place + " closed the connection without an answer");
  } while (response->get().result_int() / 100 == 1);

  auto& header = response->get();
  if (drops_cookies_) header.erase(http::field::set_cookie);
  const bool unsized = !response->is_done() && !response->content_length();
  const bool chunked = unsized && request.get().version() >= 11;
  const bool keep = request.is_done() && request.keep_alive() && chunked == unsized;
  const std::string head = "HTTP/1.1 " + std::to_string(header.result_int()) + " " + std::string(header.reason()) +
                           "\r\n" + end_to_end_fields(header) + framing(chunked, response->content_length()) +
                           (keep ? "Connection: keep-alive\r\n\r\n" : "Connection: close\r\n\r\n");
  answering_ = true;
  co_await client_.send(head);
  visit_->received += head.size();
  const uint64_t length = response->is_done() ? 0 : response->content_length().value_or(0);
  if (length > least_spliced_bytes && !server_->peer.uses_tls()) {
    const std::string buffered = server_->peer.take_buffered();  // Less than a header's limit.
    co_await client_.send(buffered);
    visit_->received += buffered.size();
    co_await splice_exactly(context_, server_->dialed.socket, socket_, length - buffered.size(), visit_->received);
  } else {
    co_await server_->peer.pass_body(*response, client_, chunked, visit_->received);
  }
  if (!response->keep_alive()) server_.reset();
  co_return keep;
}

}  // namespace hutch::gateway
