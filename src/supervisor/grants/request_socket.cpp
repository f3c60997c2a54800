#include "supervisor/grants/request_socket.h"

#include <fcntl.h>
#include <sys/socket.h>

#include "sys/error.h"
#include "sys/files.h"
#include "sys/unix_socket.h"

namespace hutch::supervisor {

RequestSocket::RequestSocket(sys::EventLoop& loop, int root, Milliseconds patience, Judge judge)
    : loop_(loop), patience_(patience), judge_(std::move(judge)) {
  const sys::Fd folder = sys::open_exact(sys::relative_path(plan::Asking::folder, "/"), O_PATH | O_DIRECTORY, 0, root);
  listener_ = sys::listen_unix(folder.get(), std::string(plan::Asking::socket), SOCK_SEQPACKET | SOCK_NONBLOCK);
  accepting_ = loop_.on(listener_.get(), [this] { admit(); });
}

void RequestSocket::admit() {
  constexpr size_t most_askers = 32;
  sys::Fd socket(sys::attempt(::accept4, listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
  if (!socket || askers_.size() == most_askers) return;
  const auto asker = askers_.insert(askers_.end(), {.socket = std::move(socket)});
  asker->watch = loop_.on(asker->socket.get(), [this, asker] { hear(asker); });
  asker->timer = loop_.after(
      patience_, [this, asker] { answer(asker, "the user has not answered yet, and still can; ask again later"); });
}

void RequestSocket::hear(Handle asker) {
  std::array<char, ipc::Plea::max_bytes> packet;
  const ssize_t size = sys::attempt(::recv, asker->socket.get(), packet.data(), packet.size(), MSG_TRUNC);
  if (size <= 0 || asker->plea || static_cast<size_t>(size) > packet.size()) {
    answer(asker, "the request is too long");
    return;
  }
  try {
    // Noted only afterwards, so that a review which this sets off leaves it alone.
    ipc::Plea plea = ipc::Plea::parse({packet.data(), static_cast<size_t>(size)});
    if (const auto text = judge_(plea, true)) {
      answer(asker, *text);
      return;
    }
    asker->plea = std::move(plea);
  } catch (const sys::Error& error) {
    answer(asker, error.what());
  }
}

void RequestSocket::review() {
  for (auto next = askers_.begin(); next != askers_.end();) {
    const auto asker = next++;
    if (const auto text = asker->plea ? judge_(*asker->plea, false) : std::nullopt) answer(asker, *text);
  }
}

void RequestSocket::answer(Handle asker, std::string_view text) {
  sys::attempt(::send, asker->socket.get(), text.data(), text.size(), MSG_NOSIGNAL);
  askers_.erase(asker);
}

}  // namespace hutch::supervisor
