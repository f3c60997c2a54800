#include "gateway/editor/ide.h"

#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/websocket/stream.hpp>
#include <deque>

#include "gateway/editor/ide_messages.h"
#include "gateway/proxy/dialer.h"

namespace hutch::gateway {
namespace {

namespace websocket = boost::beast::websocket;

constexpr const char* ide_token_field = "x-claude-code-ide-authorization";
constexpr size_t max_ide_message_bytes = size_t{16} << 20;

// One end, which both directions write to.
struct IdeEnd {
  explicit IdeEnd(Socket socket) : stream(std::move(socket)) {
    stream.read_message_max(max_ide_message_bytes);
    stream.text(true);
  }

  Task<> send(std::string message) {
    constexpr size_t most_waiting = 100;
    if (message.empty()) co_return;
    if (waiting.size() == most_waiting) throw sys::Error("the agent or the editor has stopped reading");
    waiting.push_back(std::move(message));
    if (waiting.size() > 1) co_return;  // The other direction is writing, and will send this too.
    for (; !waiting.empty(); waiting.pop_front())
      co_await stream.async_write(asio::buffer(waiting.front()), asio::use_awaitable);
  }

  websocket::stream<Socket, false> stream;
  std::deque<std::string> waiting;
};

// Until one end goes, which it throws for.
Task<> pass_messages(IdeEnd& from, IdeEnd& to, IdeFilter& filter, bool is_agents) {
  for (http::Buffer buffer;; buffer.clear()) {
    co_await from.stream.async_read(buffer, asio::use_awaitable);
    Passage passage = is_agents ? filter.from_agent(http::text_of(buffer)) : filter.from_editor(http::text_of(buffer));
    co_await to.send(std::move(passage.onward));
    co_await from.send(std::move(passage.back));
  }
}

// The broker only looks the path up, so this waits for it.
std::string judge_ide_path(const Vault& vault, const std::string& path, bool writes) {
  if (path.size() > PATH_MAX) return "";
  auto answer = vault.begin({.kind = Vault::Kind::ide_path, .index = writes ? 1U : 0U, .text = path}).receive();
  const auto* done = answer ? answer->as<ipc::Done>() : nullptr;
  return done != nullptr ? done->text : "";
}

}  // namespace

Task<> serve_ide(Context& context, Vault& vault, Socket client) {
  const uint16_t port = context.plan.ide.value().port;
  const LoggedConnection logged(context.connections, Via::relay, "localhost", port);
  logged->needs_host_rule = false;
  if (!logged.has_room()) co_return;
  IdeEnd agent(std::move(client));
  http::Buffer buffer;
  beast::request<beast::empty_body> hello;
  co_await beast::async_read(agent.stream.next_layer(), buffer, hello, asio::use_awaitable);
  // No page in a browser inside can send this field.
  if (hello[ide_token_field] != plan::secret_stand_in) co_return;

  const Vault::Result token = co_await vault.run(Vault::Kind::ide_token);
  Socket dialed = co_await dial_loopback(context, port, false);
  IdeEnd editor(std::move(dialed));
  editor.stream.set_option(websocket::stream_base::decorator([&token](websocket::request_type& request) {
    request.set(ide_token_field, token.text);
    request.set(beast::field::sec_websocket_protocol, "mcp");
  }));
  const std::string host = sys::format("127.0.0.1:{}", port);
  co_await editor.stream.async_handshake(host, "/", asio::use_awaitable);
  logged.count_use("the editor");
  agent.stream.set_option(websocket::stream_base::decorator([&hello](websocket::response_type& response) {
    if (hello.count(beast::field::sec_websocket_protocol) > 0)
      response.set(beast::field::sec_websocket_protocol, "mcp");
  }));
  co_await agent.stream.async_accept(hello, asio::use_awaitable);

  IdeFilter filter([&vault](const std::string& path, bool writes) { return judge_ide_path(vault, path, writes); });
  Task<> there = pass_messages(agent, editor, filter, true);
  Task<> back = pass_messages(editor, agent, filter, false);
  try {
    co_await http::run_both(agent.stream.next_layer(), editor.stream.next_layer(), std::move(there), std::move(back));
  } catch (const boost::system::system_error& error) {
    if (error.code() == websocket::error::message_too_big)
      context.connections.warn("the link to the editor was cut at a message of over 16 MiB; /ide connects it again");
  }
}

}  // namespace hutch::gateway
