#include "http/server.h"

#include "http/connection.h"

// After asio.h.
#include <sys/eventfd.h>

#include <boost/asio/post.hpp>
#include <boost/asio/use_future.hpp>
#include <condition_variable>
#include <list>
#include <thread>

#include "sys/error.h"

namespace hutch::http {
namespace {

Task<Reply> exchange_once(Socket socket, asio::ssl::context& any, std::string fingerprint, const Request& request,
                          Milliseconds limit) {
  constexpr uint64_t max_reply_bytes = uint64_t{256} << 20;
  const Deadline deadline(socket, limit);
  Peer peer(socket);
  if (!fingerprint.empty()) co_await peer.start_pinned_tls(any, fingerprint);
  beast::request_header<> head;
  head.method_string(request.method);
  head.target(request.target);
  for (const auto& [name, value] : request.fields) head.set(name, value);
  for (const auto field : {beast::field::transfer_encoding, beast::field::expect}) head.erase(field);
  head.set(beast::field::content_length, std::to_string(request.body.size()));
  head.set(beast::field::connection, "close");
  const std::string text = head_text(head) + request.body;
  co_await peer.send(text);
  Parser<false> parser(max_header_bytes, max_reply_bytes);
  const bool has_come = co_await peer.read_header(parser);
  if (!has_come) throw sys::Error("it closed the connection without a reply");
  while (!parser.is_done()) co_await peer.read_more(parser);
  Reply reply;
  reply.status = parser.get().result_int();
  reply.body = text_of(parser.get().body());
  co_return reply;
}

void tell_failure(const std::exception_ptr& failure) try {
  if (failure) std::rethrow_exception(failure);
} catch (const std::exception& error) {
  sys::tell(sys::format("a connection was dropped: {}", error.what()));
}

}  // namespace

struct Loop::State {
  asio::io_context io;
  asio::executor_work_guard<asio::io_context::executor_type> work = asio::make_work_guard(io);
  asio::ssl::context for_upstreams{asio::ssl::context::tls_client};
  sys::Fd spare{::eventfd(0, EFD_CLOEXEC)};
  std::jthread thread{[this] { io.run(); }};
};

Loop::Loop() : state_(std::make_unique<State>()) {}
Loop::~Loop() { state_->io.stop(); }

Reply Loop::fetch(Upstream upstream, const Request& request, Milliseconds limit) const {
  Socket socket(state_->io, protocol_of(AF_INET), upstream.socket.release());
  return asio::co_spawn(state_->io,
                        exchange_once(std::move(socket), state_->for_upstreams, upstream.fingerprint, request, limit),
                        asio::use_future)
      .get();
}

Identity::Identity(const std::string& certificate_file, const std::string& key_file)
    : state_(std::make_unique<State>()) {
  asio::ssl::context& context = state_->context;
  SSL_CTX_set_min_proto_version(context.native_handle(), TLS1_2_VERSION);
  context.set_password_callback([](size_t, auto) { return std::string(); });
  ErrorCode error;
  context.use_certificate_chain_file(certificate_file, error);
  if (error) throw sys::Error(sys::format("cannot use {}: expected a certificate chain in PEM", certificate_file));
  context.use_private_key_file(key_file, asio::ssl::context::pem, error);
  if (error || ::SSL_CTX_check_private_key(context.native_handle()) != 1) {
    throw sys::Error(
        sys::format("cannot use {}: expected that certificate's key in PEM, without a password", key_file));
  }
}

Identity::~Identity() = default;

std::string Identity::fingerprint() const {
  return fingerprint_of(::SSL_CTX_get0_certificate(state_->context.native_handle()));
}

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
    const auto connection = connections.emplace(connections.end(), std::move(socket), options, loop.for_upstreams);
    start(connection->converse(std::move(refusal)), [this, connection, counted] {
      connections.erase(connection);
      served -= counted;
    });
  }

  void shut_down(Socket::shutdown_type how) {
    asio::post(loop.io, [self = shared_from_this(), how] {
      ErrorCode ignored;
      self->acceptor.close(ignored);
      for (auto& connection : self->connections) connection.wind_down(how);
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

bool Server::wind_down(Milliseconds limit) {
  state_->shut_down(Socket::shutdown_receive);
  std::unique_lock lock(state_->mutex);
  return state_->task_ended.wait_for(lock, limit, [this] { return state_->running == 0; });
}

// NOLINTNEXTLINE(bugprone-exception-escape): with its tasks still running, it could only end the process.
Server::~Server() {
  if (wind_down(std::chrono::seconds(2))) return;
  state_->shut_down(Socket::shutdown_both);
  std::unique_lock lock(state_->mutex);
  state_->task_ended.wait(lock, [this] { return state_->running == 0; });
}

}  // namespace hutch::http
