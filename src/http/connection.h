#pragma once

#include "http/peer.h"
#include "http/server.h"

// After asio.h.
#include <boost/asio/thread_pool.hpp>

namespace hutch::http {

struct Identity::State {
  asio::ssl::context context{asio::ssl::context::tls_server};
};

// One peer of a server. The loop's thread and the handler's take turns with it, so nothing here is locked.
class Connection final : public Stream {
 public:
  Connection(Socket socket, const Server::Options& options, asio::ssl::context& for_upstreams);

  Task<> converse(std::optional<Reply> refusal);
  void wind_down(Socket::shutdown_type how);

  void begin(std::string_view content_type, const HeaderFields& fields) override;
  void send(std::string_view bytes) override;
  void end(std::string_view last_bytes) override;
  void send_file(const Reply& head, int file, uint64_t offset, uint64_t size) override;
  std::string_view read() override;
  void forward(Upstream upstream, const HeaderFields& changes) override;
  [[nodiscard]] bool has_begun() const override { return streaming_; }
  [[nodiscard]] std::stop_token stop_token() const override { return stop_.get_token(); }
  [[nodiscard]] bool is_open() const override;

 private:
  Task<std::optional<Reply>> answer_one();
  Task<std::optional<Reply>> handle(Request request);
  Task<> invite_body();
  Task<std::string_view> read_piece();
  Task<> relay(Socket& socket, std::string fingerprint, HeaderFields changes);
  Task<> relay_reply(Socket& socket, Peer& there);
  [[nodiscard]] bool has_unread_body() const { return parser_ && !parser_->is_done() && unread_ != 0; }
  [[nodiscard]] beast::response_header<> head_of(const Reply& reply) const;
  [[nodiscard]] std::string text_of(const Reply& reply) const;
  [[nodiscard]] std::string framed(std::string_view bytes) const;
  Task<> transmit(std::string bytes);
  void transmit_from_handler(std::string bytes);

  Socket socket_;
  const Server::Options& options_;
  asio::ssl::context& for_upstreams_;
  int descriptor_ = socket_.native_handle();
  asio::any_io_executor loop_ = socket_.get_executor();
  Peer peer_{socket_};
  std::unique_ptr<Parser<true>> parser_;
  std::optional<uint64_t> unread_;  // Of a body that has a length, and that is read past the parser.
  std::stop_source stop_;
  std::atomic<bool> is_upgraded_ = false;
  bool is_new_ = true;
  bool awaits_invitation_ = false;
  bool keep_alive_ = true;
  bool chunked_ = true;
  bool streaming_ = false;
  bool broken_ = false;
  std::optional<asio::thread_pool> worker_;
};

}  // namespace hutch::http
