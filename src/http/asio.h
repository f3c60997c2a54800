#pragma once

// Boost 1.81's awaitable.hpp uses std::exchange without including it.
#include <utility>
// Then the rest.
#include <boost/asio/basic_socket_acceptor.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/generic/stream_protocol.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <functional>

#include "sys/process.h"

// The few words of Asio that the gateway and the runner share. Each has one thread for it.
namespace hutch::http {

namespace asio = boost::asio;

using Protocol = asio::generic::stream_protocol;
using Socket = Protocol::socket;  // TCP or Unix.
using Acceptor = asio::basic_socket_acceptor<Protocol>;
using ErrorCode = boost::system::error_code;
template <class T = void>
using Task = asio::awaitable<T>;

// A completion token that reports failure in `error` instead of throwing.
inline auto into(ErrorCode& error) { return asio::redirect_error(asio::use_awaitable, error); }

// For a socket that was made elsewhere.
inline Protocol protocol_of(int family) { return {family, 0}; }

// Closes with a reset, so that a stream that was cut short doesn't look complete.
void abort_connection(Socket& socket);

// Cancels what is pending on a socket when the time is up, unless it is destroyed first.
class Deadline {
 public:
  Deadline(Socket& socket, Milliseconds limit);
  Deadline(const Deadline&) = delete;
  Deadline& operator=(const Deadline&) = delete;
  ~Deadline() { *socket_ = nullptr; }

 private:
  std::shared_ptr<Socket*> socket_;
  asio::steady_timer timer_;
};

// Hands each connection to `admit` until the acceptor is closed. With no descriptor left, it gives
// up `spare` for long enough to turn the peer away, which would otherwise hang, and calls `on_shortage`.
Task<> accept_each(Acceptor& acceptor, sys::Fd& spare, std::function<void(Socket)> admit,
                   std::function<void()> on_shortage);

// Runs both directions of a conversation to their ends. The first failure aborts both sockets, and is thrown.
Task<> run_both(Socket& one, Socket& other, Task<> there, Task<> back);

}  // namespace hutch::http
