#include "runner/server.h"

#include <poll.h>
#include <sys/socket.h>

#include "runner/background.h"
#include "sys/error.h"
#include "sys/unix_socket.h"

namespace hutch::runner {
namespace {

// Calls `work`, and turns what it throws into a reply.
std::optional<Reply> reply_from(const std::function<std::optional<Reply>()>& work) {
  try {
    return work();
  } catch (const ApiError& error) {
    return Reply::of(error);
  } catch (const std::exception& error) {
    return Reply::of({500, "internal", error.what()});
  }
}

}  // namespace

Server::Server(sys::Fd listener, Options options)
    : listener_(std::move(listener)),
      options_(std::move(options)),
      acceptor_(start_thread([this](const std::stop_token& stop, int stop_fd) { accept_peers(stop, stop_fd); })) {}

Server::~Server() {
  acceptor_ = {};
  std::unique_lock lock(mutex_);
  for (auto& peer : peers_) {
    peer.thread.request_stop();
    ::shutdown(peer.socket.get(), SHUT_RD);
  }
  peer_left_.wait_for(lock, std::chrono::seconds(2), [this] {
    return std::ranges::none_of(peers_, [](const Peer& peer) { return bool(peer.socket); });
  });
  for (auto& peer : peers_) ::shutdown(peer.socket.get(), SHUT_RDWR);
  lock.unlock();
  peers_.clear();
}

void Server::accept_peers(const std::stop_token& stop, int stop_fd) {
  std::array<pollfd, 2> waited{{{listener_.get(), POLLIN, 0}, {stop_fd, POLLIN, 0}}};
  while (sys::must("wait for a connection", ::poll, waited.data(), waited.size(), -1) > 0 && !stop.stop_requested()) {
    try {
      admit(sys::Fd(sys::must("accept a connection", ::accept4, listener_.get(), nullptr, nullptr, SOCK_CLOEXEC)));
    } catch (const std::exception&) {
      rest(stop, Milliseconds(20));  // Short of descriptors, threads or room: the others wait in the backlog.
    }
  }
}

void Server::admit(sys::Fd socket) {
  const std::scoped_lock lock(mutex_);
  peers_.remove_if([](const Peer& peer) { return !peer.socket; });
  if (peers_.size() >= options_.max_connections) {
    const ApiError error(
        429, "too_many_connections",
        "the limit is " + std::to_string(options_.max_connections) + " connections at once; close some");
    Connection(socket.get(), {}).send(Reply::of(error));
    throw ApiError(error);
  }
  std::list<Peer> added(1);
  Peer& peer = added.front();
  peer.socket = std::move(socket);
  peer.thread = std::jthread([this, &peer](const std::stop_token& stop) {
    Connection connection(peer.socket.get(), stop);
    log_failure_of([&] { converse(connection, peer.socket.get()); });
    const std::scoped_lock done(mutex_);
    peer.socket.reset();
    peer_left_.notify_all();
  });
  peers_.splice(peers_.end(), added);
}

void Server::converse(Connection& connection, int socket) const {
  const bool trusted = !options_.checks_peer || sys::is_trusted_peer(socket);
  const auto refusal = reply_from([&]() -> std::optional<Reply> {
    if (!trusted) throw ApiError(403, "forbidden", "only the runner's own user can call it, and not from a sandbox");
    while (const auto request = connection.read_request(options_.max_body_bytes)) {
      const auto reply = reply_from([&] { return options_.handle(*request, connection); });
      if (reply && connection.is_streaming()) {
        connection.send_lines(reply->body);
      } else if (reply) {
        connection.send(*reply);
      }
    }
    return std::nullopt;
  });
  if (!refusal) return;
  connection.send(*refusal);
  connection.linger();
}

}  // namespace hutch::runner
