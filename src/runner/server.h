#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <thread>

#include "runner/connection.h"
#include "sys/fd.h"

namespace hutch::runner {

// Serves HTTP on one socket, with a thread for each connection, so that a slow peer holds up nobody.
class Server {
 public:
  struct Options {
    size_t max_connections;
    size_t max_body_bytes;
    bool checks_peer;  // Refuses every sandbox.
    // Returns nothing if it has streamed its reply.
    std::function<std::optional<Reply>(const Request&, Connection&)> handle;
  };

  Server(sys::Fd listener, Options options);
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  // Gives replies that are under way two seconds.
  ~Server();

 private:
  struct Peer {
    sys::Fd socket;  // Empty once its thread is done.
    std::jthread thread;
  };

  void accept_peers(const std::stop_token& stop, int stop_fd);
  void admit(sys::Fd socket);
  void converse(Connection& connection, int socket) const;

  sys::Fd listener_;
  Options options_;
  std::mutex mutex_;
  std::condition_variable peer_left_;
  std::list<Peer> peers_;
  std::jthread acceptor_;
};

}  // namespace hutch::runner
