#include "http/asio.h"

#include <sys/eventfd.h>

namespace hutch::http {

void abort_connection(Socket& socket) {
  ErrorCode ignored;
  socket.set_option(Socket::linger(true, 0), ignored);
  socket.close(ignored);
}

Deadline::Deadline(Socket& socket, Milliseconds limit)
    : socket_(std::make_shared<Socket*>(&socket)), timer_(socket.get_executor(), limit) {
  timer_.async_wait([watched = socket_](const ErrorCode&) {
    ErrorCode ignored;
    if (*watched != nullptr) (*watched)->cancel(ignored);
  });
}

Task<> accept_each(Acceptor& acceptor, sys::Fd& spare, std::function<void(Socket)> admit,
                   std::function<void()> on_shortage) {
  if (acceptor.is_open()) acceptor.non_blocking(true);
  while (acceptor.is_open()) {
    ErrorCode error;
    // Without a free descriptor, accept fails even when nobody is waiting.
    co_await acceptor.async_wait(Acceptor::wait_read, into(error));
    // A lookup on another thread may have taken its place.
    if (!spare) spare = sys::Fd(::eventfd(0, EFD_CLOEXEC));
    // One for each wait: an accept that finds nobody has made a socket for nothing, while this peer waits.
    if (!error) {
      if (Socket peer = acceptor.accept(error); !error) admit(std::move(peer));
    }
    if (!error || error == asio::error::would_block || !acceptor.is_open()) continue;
    if (error == asio::error::no_descriptors) {
      if (!sys::wait_readable(acceptor.native_handle(), Milliseconds(0))) continue;
      spare.reset();
      if (Socket refused = acceptor.accept(error); !error) abort_connection(refused);
      spare = sys::Fd(::eventfd(0, EFD_CLOEXEC));
      on_shortage();
    }
    if (!error || error == asio::error::would_block) continue;
    asio::steady_timer pause(acceptor.get_executor(), Milliseconds(20));
    co_await pause.async_wait(asio::use_awaitable);
  }
}

Task<> run_both(Socket& one, Socket& other, Task<> there, Task<> back) {
  asio::steady_timer both_ended(one.get_executor(), Clock::time_point::max());
  int running = 2;
  std::exception_ptr failure;
  const auto on_end = [&](const std::exception_ptr& error) {
    if (error && !failure) {
      failure = error;
      abort_connection(one);
      abort_connection(other);
    }
    if (--running == 0) both_ended.expires_at(Clock::time_point::min());
  };
  asio::co_spawn(one.get_executor(), std::move(there), on_end);
  asio::co_spawn(one.get_executor(), std::move(back), on_end);
  ErrorCode ignored;
  co_await both_ended.async_wait(into(ignored));
  if (failure) std::rethrow_exception(failure);
}

}  // namespace hutch::http
