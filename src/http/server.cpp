#include "http/server.h"

#include "http/peer.h"
// After asio.h.
#include <poll.h>
#include <sys/eventfd.h>

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/asio/use_future.hpp>
#include <boost/beast/core/buffers_to_string.hpp>
#include <boost/url/parse.hpp>
#include <condition_variable>
#include <list>
#include <thread>

#include "sys/error.h"

namespace hutch::http {
namespace {

constexpr uint32_t max_request_header_bytes = 16 * 1024;

Request request_of(Parser<true>& parser) {
  const auto& message = parser.get();
  Request request{.method = message.method_string(),
                  .target = message.target(),
                  .body = boost::beast::buffers_to_string(message.body().data())};
  const auto url = boost::urls::parse_origin_form(request.target);
  if (!url) throw BadMessage(400, "the path is not valid in a URL; percent-encode it");
  for (const auto& segment : url->segments()) request.path.push_back(segment);
  for (const auto& parameter : url->params()) request.query[parameter.key] = parameter.value;
  for (const auto& field : message) request.fields.emplace(sys::lowercase(field.name_string()), field.value());
  return request;
}

// The loop's thread and the handler's take turns with it, so nothing here is locked.
class Connection final : public Stream {
 public:
  Connection(Socket socket, const Server::Options& options) : socket_(std::move(socket)), options_(options) {
    peer_.patience = std::chrono::seconds(30);
  }

  Task<> converse(std::optional<Reply> refusal) {
    try {
      while (!refusal && keep_alive_ && !streaming_ && !broken_) co_await answer_one();
    } catch (const BadMessage& bad) {
      refusal = options_.refusal(bad.status, bad.what());
    } catch (const boost::system::system_error&) {
      broken_ = true;  // The peer is gone.
    }
    if (!refusal) co_return;
    keep_alive_ = false;
    co_await transmit(text_of(*refusal));
    co_await peer_.linger();
  }

  void wind_down(Socket::shutdown_type how) {
    stop_.request_stop();
    ErrorCode ignored;
    socket_.shutdown(how, ignored);
  }

  void begin(std::string_view content_type) override {
    streaming_ = true;
    auto head = head_of(200, content_type);
    if (chunked_) head.set(beast::field::transfer_encoding, "chunked");
    transmit_from_handler(head_text(head));
  }

  void send(std::string_view bytes) override {
    if (!bytes.empty()) transmit_from_handler(framed(bytes));
  }

  void end() override {
    streaming_ = false;
    transmit_from_handler(framed(""));
  }

  [[nodiscard]] bool has_begun() const override { return streaming_; }
  [[nodiscard]] std::stop_token stop_token() const override { return stop_.get_token(); }
  [[nodiscard]] bool is_open() const override {
    pollfd state{.fd = descriptor_, .events = 0, .revents = 0};
    return !broken_ && sys::attempt(::poll, &state, 1, 0) == 0;
  }

 private:
  Task<> answer_one() {
    const auto parser = std::make_unique<Parser<true>>(max_request_header_bytes, options_.max_body_bytes);
    keep_alive_ = co_await peer_.read_header(*parser);
    if (!keep_alive_) co_return;
    const auto& head = parser->get();
    if (boost::beast::iequals(head[beast::field::expect], "100-continue"))
      co_await peer_.send("HTTP/1.1 100 Continue\r\n\r\n");
    co_await peer_.read_body(*parser);
    chunked_ = head.version() >= 11;
    // No handler takes HEAD, and its peer would not read past the header of the refusal.
    keep_alive_ = chunked_ && parser->keep_alive() && head.method() != beast::verb::head;
    if (!worker_) worker_.emplace(1);
    Task<std::optional<Reply>> handling = handle(request_of(*parser));
    const std::optional<Reply> reply = co_await asio::co_spawn(*worker_, std::move(handling), asio::use_awaitable);
    if (!reply) co_return;
    std::string text = streaming_ ? framed(reply->body) : text_of(*reply);
    co_await transmit(std::move(text));
  }

  Task<std::optional<Reply>> handle(Request request) { co_return options_.handle(request, *this); }

  [[nodiscard]] beast::response_header<> head_of(unsigned status, std::string_view content_type) const {
    beast::response_header<> head;
    head.result(status);
    head.set(beast::field::content_type, content_type);
    if (!keep_alive_) head.set(beast::field::connection, "close");
    return head;
  }

  [[nodiscard]] std::string text_of(const Reply& reply) const {
    auto head = head_of(reply.status, reply.content_type);
    head.set(beast::field::content_length, std::to_string(reply.body.size()));
    for (const auto& [name, value] : reply.fields) head.set(name, value);
    return head_text(head) + reply.body;
  }

  [[nodiscard]] std::string framed(std::string_view bytes) const {
    return chunked_ ? chunk_text(bytes) : std::string(bytes);
  }

  Task<> transmit(std::string bytes) {
    try {
      if (!broken_) co_await peer_.send(bytes);
    } catch (const boost::system::system_error&) {
      broken_ = true;
    }
  }

  void transmit_from_handler(std::string bytes) {
    asio::co_spawn(loop_, transmit(std::move(bytes)), asio::use_future).get();
  }

  Socket socket_;
  const Server::Options& options_;
  int descriptor_ = socket_.native_handle();
  asio::any_io_executor loop_ = socket_.get_executor();
  Peer peer_{socket_};
  std::stop_source stop_;
  bool keep_alive_ = true;
  bool chunked_ = true;
  bool streaming_ = false;
  bool broken_ = false;
  std::optional<asio::thread_pool> worker_;
};

void tell_failure(const std::exception_ptr& failure) try {
  if (failure) std::rethrow_exception(failure);
} catch (const std::exception& error) {
  sys::tell(sys::format("a connection was dropped: {}", error.what()));
}

}  // namespace

struct Loop::State {
  asio::io_context io;
  asio::executor_work_guard<asio::io_context::executor_type> work = asio::make_work_guard(io);
  sys::Fd spare{::eventfd(0, EFD_CLOEXEC)};
  std::jthread thread{[this] { io.run(); }};
};

Loop::Loop() : state_(std::make_unique<State>()) {}
Loop::~Loop() { state_->io.stop(); }

// All but `running` belongs to the loop's thread.
struct Server::State : std::enable_shared_from_this<State> {
  State(Loop::State& shared, sys::Fd listener, Options given)
      : loop(shared), acceptor(loop.io, protocol_of(AF_UNIX), listener.release()), options(std::move(given)) {}

  // Counts a task as running until it has ended, and `clean_up` after it.
  void start(Task<> task, std::function<void()> clean_up) {
    const std::scoped_lock lock(mutex);
    ++running;
    asio::co_spawn(loop.io, std::move(task),
                   [self = shared_from_this(), clean_up = std::move(clean_up)](const std::exception_ptr& failure) {
                     tell_failure(failure);
                     clean_up();
                     const std::scoped_lock done(self->mutex);
                     --self->running;
                     self->task_ended.notify_all();
                   });
  }

  void admit(Socket socket) {
    // Even a refusal takes a descriptor for a moment.
    if (connections.size() >= 2 * options.max_connections) return;
    std::optional<Reply> refusal = options.check_peer ? options.check_peer(socket.native_handle()) : std::nullopt;
    if (served >= options.max_connections) {
      refusal =
          options.refusal(429, sys::format("the limit is {} connections at once; close some", options.max_connections));
    }
    const size_t counted = refusal ? 0 : 1;
    served += counted;
    const auto connection = connections.emplace(connections.end(), std::move(socket), options);
    start(connection->converse(std::move(refusal)), [this, connection, counted] {
      connections.erase(connection);
      served -= counted;
    });
  }

  Loop::State& loop;
  Acceptor acceptor;
  Options options;
  std::list<Connection> connections;
  size_t served = 0;
  std::mutex mutex;
  std::condition_variable task_ended;
  size_t running = 0;
};

Server::Server(const Loop& loop, sys::Fd listener, Options options)
    : state_(std::make_shared<State>(loop.state(), std::move(listener), std::move(options))) {
  const auto admit = [state = state_.get()](Socket socket) {
    try {
      state->admit(std::move(socket));
    } catch (const std::exception&) {
      tell_failure(std::current_exception());
    }
  };
  state_->start(accept_each(state_->acceptor, loop.state().spare, admit,
                            [] { sys::tell("a connection was refused for want of descriptors; raise `ulimit -n`"); }),
                [] {});
}

// NOLINTNEXTLINE(bugprone-exception-escape): with its tasks still running, it could only end the process.
Server::~Server() {
  const auto wind_down = [this](Socket::shutdown_type how) {
    asio::post(state_->loop.io, [state = state_, how] {
      ErrorCode ignored;
      state->acceptor.close(ignored);
      for (auto& connection : state->connections) connection.wind_down(how);
    });
  };
  const auto is_done = [this] { return state_->running == 0; };
  wind_down(Socket::shutdown_receive);
  std::unique_lock lock(state_->mutex);
  if (state_->task_ended.wait_for(lock, std::chrono::seconds(2), is_done)) return;
  wind_down(Socket::shutdown_both);
  state_->task_ended.wait(lock, is_done);
}

}  // namespace hutch::http
