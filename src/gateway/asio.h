#pragma once

// Boost 1.81's awaitable.hpp uses std::exchange without including it.
#include <utility>
// Then the rest.
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/use_awaitable.hpp>

#include "sys/address.h"

namespace hutch::gateway {

namespace asio = boost::asio;
using Socket = asio::ip::tcp::socket;
using ErrorCode = boost::system::error_code;

template <class T = void>
using Task = asio::awaitable<T>;

// A completion token that reports failure in `error` instead of throwing.
inline auto into(ErrorCode& error) { return asio::redirect_error(asio::use_awaitable, error); }

// A task's failure ends that task alone.
inline void start(asio::io_context& io, Task<> task) {
  asio::co_spawn(io, std::move(task), [](const std::exception_ptr&) {});
}

inline asio::ip::tcp::endpoint endpoint_of(const sys::Address& address, uint16_t port) {
  return {asio::ip::make_address(address.text()), port};
}

inline asio::ip::tcp tcp_for(const sys::Address& address) {
  return address.is_v4() ? asio::ip::tcp::v4() : asio::ip::tcp::v6();
}

}  // namespace hutch::gateway
