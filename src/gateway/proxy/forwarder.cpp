#include "gateway/proxy/forwarder.h"

#include <algorithm>
#include <boost/beast/http/rfc7230.hpp>

#include "gateway/proxy/splice.h"
#include "sys/error.h"

namespace hutch::gateway {
namespace {

constexpr uint64_t least_spliced_bytes = uint64_t{2} * http::max_header_bytes;

// The fields that pass from one hop to the next. The framing is written anew.
void copy_end_to_end_fields(const beast::fields& given, beast::fields& passed) {
  using enum beast::field;
  constexpr std::array for_one_hop{connection,         keep_alive, proxy_connection, proxy_authorization,
                                   proxy_authenticate, te,         trailer,          transfer_encoding,
                                   content_length,     upgrade,    expect,           host};
  beast::token_list named(given[connection]);
  for (const auto& field : given) {
    if (std::ranges::count(for_one_hop, field.name()) == 0 && !named.exists(field.name_string()))
      passed.insert(field.name(), field.name_string(), field.value());
  }
}

void set_framing(beast::fields& fields, bool chunked, boost::optional<uint64_t> length) {
  if (chunked) {
    fields.set(beast::field::transfer_encoding, "chunked");
  } else if (length) {
    fields.set(beast::field::content_length, std::to_string(*length));
  }
}

// No other upgrade is passed on: after one to HTTP/2, a relay's routes could not be judged.
bool names_websocket(const beast::fields& fields) {
  return boost::beast::iequals(fields[beast::field::upgrade], "websocket");
}

void set_upgrade(beast::fields& fields) {
  fields.set(beast::field::connection, "Upgrade");
  fields.set(beast::field::upgrade, "websocket");
}

}  // namespace

beast::response_header<> Forwarder::answer_like(const beast::response_header<>& original) const {
  beast::response_header<> head;
  head.result(original.result_int());
  head.reason(original.reason());
  copy_end_to_end_fields(original, head);
  // A session cookie would be a credential too.
  if (drops_cookies_ || scrubber_) head.erase(beast::field::set_cookie);
  return head;
}

Task<> Forwarder::serve(std::unique_ptr<Forwarder> self) {
  unsigned status = 502;
  std::string why;
  const LoggedConnection& logged = self->logged_;
  logged->close = [forwarder = self.get()] {
    http::abort_connection(forwarder->socket_);
    if (forwarder->server_) http::abort_connection(forwarder->server_->dialed.socket);
  };
  try {
    co_await self->serve_requests();
    co_return;
  } catch (const Refused& refused) {
    const rules::Refusal& refusal = refused.refusal;
    status = 403;
    logged.deny(refusal, refused.is_expected);
    why = sys::format("blocked {}: {}{}{}", rules::host_port_text(logged->host, logged->port), refusal.explained(),
                      refusal.fix.empty() ? "" : "; to permit it: ", refusal.fix);
    if (refusal.missing != rules::Refusal::Missing::nothing)
      why += sys::format(" (the user can add that now with `hutch grant`; see {})", plan::limits_file);
  } catch (const http::BadMessage& bad) {
    status = bad.status;
    why = bad.what();
    logged->outcome = ConnectionOutcome::failed;
  } catch (const std::exception& error) {
    why = error.what();
    logged->outcome = ConnectionOutcome::failed;
    self->context_.connections.note_failure(error);
  }
  logged->may_send_more = false;
  if (!self->answering_) co_await self->refuse(status, why);
}

Task<> Forwarder::serve_requests() {
  const bool is_welcome = co_await greet();
  if (!is_welcome) co_return;
  if (!logged_.has_room()) throw http::BadMessage(429, LoggedConnection::no_room().reason);
  for (bool more = true; more;) {
    answering_ = false;
    scrubber_.reset();
    const auto request = std::make_unique<Request>();
    more = co_await client_.read_header(*request);
    if (more) more = co_await handle(*request);
  }
  co_await client_.end_tls();
}

Task<> Forwarder::refuse(unsigned status, std::string why) {
  const std::string line = "hutch: " + sys::printable(why);
  beast::response_header<> head;
  head.result(status);
  head.reason(line);  // It is all that most clients show of a failed CONNECT.
  head.set(beast::field::content_type, "text/plain; charset=utf-8");
  head.set(beast::field::connection, "close");
  set_framing(head, false, line.size() + 1);
  const std::string response = sys::format("{}{}\n", http::head_text(head), line);
  co_await client_.send(response);
  co_await client_.linger();
}

Task<> Forwarder::connect(Destination destination, asio::ssl::context* trust) {
  const std::string place = rules::host_port_text(destination.host, destination.port);
  if (server_ && server_->place == place && server_->peer.is_idle()) co_return;
  server_.reset();
  server_ = co_await UpstreamClient::open(context_, logged_, destination, trust);
}

void Forwarder::withhold(Request& request, const Strings& secrets) {
  using enum beast::field;
  scrubber_.emplace(secrets);
  auto& header = request.get();
  header.set(accept_encoding, "identity");
  for (const auto name : {range, if_range, sec_websocket_extensions}) header.erase(name);
}

Task<> Forwarder::invite_body(Request& request) {
  if (request.get().erase(beast::field::expect) > 0 && !request.is_done())
    co_await client_.send("HTTP/1.1 100 Continue\r\n\r\n");
}

Task<std::string_view> Forwarder::read_more(Request& request) {
  co_await invite_body(request);
  co_await client_.read_more(request);
  co_return http::text_of(request.get().body());
}

Task<std::string_view> Forwarder::read_whole(Request& request, size_t most_bytes) {
  const http::Buffer& body = request.get().body();
  while (!request.is_done() && body.size() <= most_bytes) co_await read_more(request);
  if (body.size() > most_bytes)
    throw http::BadMessage(413, "the body is over the limit of " + sys::size_text(most_bytes));
  co_return http::text_of(body);
}

void Forwarder::replace_body(Request& request, std::string_view body) {
  http::Buffer buffer;
  buffer.commit(asio::buffer_copy(buffer.prepare(body.size()), asio::buffer(body)));
  request.get().body() = std::move(buffer);
}

Task<std::unique_ptr<Forwarder::Response>> Forwarder::ask(Request& request, std::string target,
                                                          beast::fields extra_fields) {
  const auto& header = request.get();
  co_await invite_body(request);
  beast::request_header<> outgoing(std::move(extra_fields));
  outgoing.method_string(header.method_string());
  outgoing.target(target);
  copy_end_to_end_fields(header, outgoing);
  const bool is_whole = request.is_done();
  const bool is_framed = request.chunked() || request.content_length();
  set_framing(outgoing, !is_whole && request.chunked(),
              is_whole && is_framed ? boost::optional<uint64_t>(header.body().size()) : request.content_length());
  if (names_websocket(header)) set_upgrade(outgoing);
  const std::string first = http::head_text(outgoing).append(is_whole ? http::text_of(header.body()) : "");
  try {
    co_await server_->peer.send(first);
    logged_->sent += first.size();
    if (!is_whole) co_await client_.pass_body(request, server_->peer, request.chunked(), logged_->sent);
  } catch (const boost::system::system_error&) {
    // The server may have answered early, and closed.
    ErrorCode ignored;
    server_->dialed.socket.shutdown(Socket::shutdown_send, ignored);
  }

  // If a kept connection turns out closed, so is the client's: it knows whether it may retry.
  answering_ = std::exchange(server_->was_used, true);
  std::unique_ptr<Response> response;
  do {
    response = std::make_unique<Response>();
    response->skip(header.method() == beast::verb::head);
    const bool answered = co_await server_->peer.read_header(*response);
    if (!answered) throw sys::Error(server_->place + " closed the connection without an answer");
  } while (response->get().result_int() / 100 == 1 && response->get().result() != beast::status::switching_protocols);
  answering_ = false;
  co_return response;
}

Task<bool> Forwarder::exchange(Request& request, std::string target, beast::fields extra_fields) {
  const auto response = co_await ask(request, std::move(target), std::move(extra_fields));
  co_return co_await pass_response(request, *response);
}

Task<bool> Forwarder::pass_response_from(std::unique_ptr<UpstreamClient>& server, Request& request,
                                         Response& response) {
  server_.swap(server);
  const bool goes_on = co_await pass_response(request, response);
  server_.swap(server);
  co_return goes_on;
}

Task<bool> Forwarder::pass_on(Request& request, Destination destination, asio::ssl::context* trust) {
  co_await connect(destination, trust);
  const std::string host = host_field(destination.host, destination.port, trust != nullptr ? 443 : 80);
  std::string target = request.get().target();
  beast::fields fields;
  fields.set(beast::field::host, host);
  if (const auto& outer = server_->dialed.speaks_to) {
    target = sys::format("http://{}{}", host, target);
    if (!outer->authorization().empty()) fields.set(beast::field::proxy_authorization, outer->authorization());
  }
  co_return co_await exchange(request, target, std::move(fields));
}

Task<bool> Forwarder::reply(Request& request, UpstreamAnswer answer, beast::fields more_fields) {
  // A client that is still sending would not read the answer.
  while (!request.is_done()) {
    request.get().body().clear();
    co_await read_more(request);
  }
  beast::response_header<> head(std::move(more_fields));
  head.result(answer.status);
  head.set(beast::field::content_type, answer.content_type);
  set_framing(head, false, answer.body.size());
  std::string text = http::head_text(head);
  if (request.get().method() != beast::verb::head) text += std::exchange(answer.body, {});
  if (scrubber_) text = scrubber_->scrubbed(std::move(text));
  answering_ = true;
  co_await client_.send(text);
  co_return request.keep_alive();
}

Task<> Forwarder::pass_upgrade(const beast::response_header<>& answer) {
  auto outgoing = answer_like(answer);
  set_upgrade(outgoing);
  std::string head = http::head_text(outgoing);
  http::Filter filter;
  if (scrubber_) {
    head = scrubber_->scrubbed(std::move(head));
    filter = WebSocketScrubber(*scrubber_);
  }
  answering_ = true;
  co_await client_.send(head);
  Task<> out = client_.pour_into(server_->peer, logged_->sent);
  Task<> back = server_->peer.pour_into(client_, logged_->received, std::move(filter));
  co_await http::run_both(socket_, server_->dialed.socket, std::move(out), std::move(back));
}

Task<bool> Forwarder::pass_response(Request& request, Response& response,
                                    std::function<void(std::string_view)> overhear) {
  const auto& header = response.get();
  const std::string coding = header[beast::field::content_encoding];
  if (scrubber_ && !response.is_done() && !coding.empty() && !boost::beast::iequals(coding, "identity"))
    throw http::BadMessage(502, "the server compressed its answer unasked, so it can't be searched for the secret");
  if (header.result() == beast::status::switching_protocols) {
    if (!names_websocket(request.get()) || !names_websocket(header))
      throw http::BadMessage(502, "the server switched to a protocol that was not asked for");
    co_await pass_upgrade(header);
    co_return false;
  }

  const bool unsized = !response.is_done() && !response.content_length();
  const bool chunked = unsized && request.get().version() >= 11;
  const bool keep = request.is_done() && request.keep_alive() && chunked == unsized;
  auto outgoing = answer_like(header);
  set_framing(outgoing, chunked, response.content_length());
  outgoing.set(beast::field::connection, keep ? "keep-alive" : "close");
  std::string head = http::head_text(outgoing);
  http::Filter filter;
  if (scrubber_) {
    head = scrubber_->scrubbed(std::move(head));
    filter = [this, &overhear](std::string_view bytes, bool is_last) {
      if (overhear) overhear(bytes);
      return (*scrubber_)(bytes, is_last);
    };
  }
  answering_ = true;
  logged_->received += head.size();

  const uint64_t length = response.is_done() ? 0 : response.content_length().value_or(0);
  if (length > least_spliced_bytes && !server_->peer.uses_tls() && !client_.uses_tls() && !filter) {
    const std::string buffered = server_->peer.take_buffered();  // Less than a header's limit.
    head += buffered;
    co_await client_.send(head);
    logged_->received += buffered.size();
    co_await splice_exactly(context_, server_->dialed.socket, socket_, length - buffered.size(), logged_->received);
  } else {
    co_await server_->peer.pass_body(response, client_, chunked, logged_->received, std::move(filter), std::move(head));
  }
  if (!response.keep_alive()) server_.reset();
  co_return keep;
}

}  // namespace hutch::gateway
