#include "gateway/proxy/splice.h"

#include <fcntl.h>

#include "sys/error.h"

namespace hutch::gateway {
namespace {

constexpr uint64_t pipe_bytes = 1 << 20;
constexpr size_t most_spare_pipes = 4;

sys::Pipe borrow_pipe(Context& context) {
  if (context.spare_pipes.empty()) {
    sys::Pipe pipe = sys::make_pipe();
    ::fcntl(pipe.write.get(), F_SETPIPE_SZ, pipe_bytes);  // A smaller pipe is only slower.
    return pipe;
  }
  sys::Pipe pipe = std::move(context.spare_pipes.back());
  context.spare_pipes.pop_back();
  return pipe;
}

ssize_t move_bytes(int from, int to, size_t most) {
  const ssize_t size = sys::attempt(::splice, from, nullptr, to, nullptr, most, SPLICE_F_MOVE | SPLICE_F_NONBLOCK);
  if (size == -1 && errno != EAGAIN) sys::fail("forward");
  return size;
}

}  // namespace

Task<uint64_t> splice_burst(Context& context, Socket& from, Socket& to, uint64_t most) {
  sys::Pipe pipe = borrow_pipe(context);
  uint64_t total = 0;
  for (int round = 0; round < 16 && total < most; ++round) {
    ssize_t pending = move_bytes(from.native_handle(), pipe.write.get(), std::min(pipe_bytes, most - total));
    if (pending <= 0) break;
    total += pending;
    while (pending > 0) {
      const ssize_t moved = move_bytes(pipe.read.get(), to.native_handle(), pending);
      if (moved == -1) co_await to.async_wait(Socket::wait_write, asio::use_awaitable);
      pending -= std::max<ssize_t>(moved, 0);
    }
  }
  if (context.spare_pipes.size() < most_spare_pipes) context.spare_pipes.push_back(std::move(pipe));
  co_return total;
}

Task<> splice_exactly(Context& context, Socket& from, Socket& to, uint64_t size, uint64_t& count) {
  from.non_blocking(true);
  to.non_blocking(true);
  while (size > 0) {
    char next = 0;  // The wait, which also throws if the sender has closed.
    co_await from.async_receive(asio::buffer(&next, 1), Socket::message_peek, asio::use_awaitable);
    const uint64_t moved = co_await splice_burst(context, from, to, size);
    size -= moved;
    count += moved;
  }
}

}  // namespace hutch::gateway
