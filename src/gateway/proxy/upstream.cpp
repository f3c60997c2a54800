#include "gateway/proxy/upstream.h"

#include "sys/error.h"

namespace hutch::gateway {

Task<std::unique_ptr<UpstreamClient>> UpstreamClient::open(Context& context, const LoggedConnection& logged,
                                                           Destination destination, asio::ssl::context* trust) {
  Dialed dialed = co_await dial(context, logged, destination, trust == nullptr);
  auto server = std::make_unique<UpstreamClient>(std::move(dialed));
  server->place = rules::host_port_text(destination.host, destination.port);
  const http::Deadline deadline(server->dialed.socket, std::chrono::seconds(60));
  if (trust != nullptr) co_await server->peer.start_tls(*trust, destination.host);
  co_return server;
}

std::string host_field(const std::string& host, uint16_t port, uint16_t default_port) {
  const std::string text = rules::host_port_text(host, port);
  return port == default_port ? text.substr(0, text.rfind(':')) : text;
}

Task<UpstreamAnswer> fetch(Context& context, const LoggedConnection& logged, asio::ssl::context& trust,
                           UpstreamCall call) {
  const Destination destination{.host = call.place.host, .port = call.place.port, .is_intercepted = true};
  const auto server = co_await UpstreamClient::open(context, logged, destination, &trust);
  const http::Deadline deadline(server->dialed.socket, std::chrono::seconds(30));
  beast::request_header<> head(std::move(call.fields));
  head.method(call.method);
  head.target(call.target);
  head.set(beast::field::host, host_field(destination.host, destination.port, 443));
  head.set(beast::field::accept_encoding, "identity");
  if (head.count(beast::field::user_agent) == 0) head.set(beast::field::user_agent, "hutch");
  if (call.method != beast::verb::get) head.set(beast::field::content_length, std::to_string(call.body.size()));
  const std::string request = http::head_text(head) + call.body;
  co_await server->peer.send(request);
  logged->sent += request.size();

  const auto response = std::make_unique<http::Parser<false>>(http::max_header_bytes, max_answer_bytes);
  const bool answered = co_await server->peer.read_header(*response);
  if (!answered) throw sys::Error(server->place + " closed the connection without an answer");
  while (!response->is_done()) co_await server->peer.read_more(*response);
  const auto& message = response->get();
  logged->received += message.body().size();
  UpstreamAnswer answer{message.result_int(), std::string(http::text_of(message.body())),
                        message[beast::field::content_type]};
  co_return answer;
}

}  // namespace hutch::gateway
