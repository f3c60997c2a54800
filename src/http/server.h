#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <stop_token>

#include "sys/fd.h"
#include "sys/text.h"

// A server for handlers that block. One thread does the reading and writing for all servers, and a
// connection's handlers run on a thread of its own, so that a slow one holds up nobody.
namespace hutch::http {

struct Request {
  std::string method;
  std::string target;
  Strings path;  // The decoded segments.
  std::map<std::string, std::string> query;
  std::map<std::string, std::string> fields;  // By name in lower case.
  std::string body;
};

struct Reply {
  unsigned status = 200;
  std::string body;
  std::string content_type = "application/json";
  std::map<std::string, std::string> fields;
};

// A reply that is sent bit by bit. Unless it is ended, the peer sees a broken stream. The calls
// wait for the peer, and do nothing once it is gone.
class Stream {
 public:
  virtual void begin(std::string_view content_type) = 0;
  virtual void send(std::string_view bytes) = 0;
  virtual void end() = 0;
  [[nodiscard]] virtual bool has_begun() const = 0;
  [[nodiscard]] virtual bool is_open() const = 0;
  // Says when the server is stopping.
  [[nodiscard]] virtual std::stop_token stop_token() const = 0;

 protected:
  ~Stream() = default;
};

// The thread that servers share. It must outlive them.
class Loop {
 public:
  Loop();
  ~Loop();

  struct State;
  [[nodiscard]] State& state() const { return *state_; }

 private:
  std::unique_ptr<State> state_;
};

class Server {
 public:
  struct Options {
    size_t max_connections;
    size_t max_body_bytes;
    // Returns nothing if it has streamed its reply. A reply after a stream has begun is the stream's
    // last bytes. It must not throw.
    std::function<std::optional<Reply>(const Request&, Stream&)> handle;
    // The reply to a request that the server itself refuses.
    std::function<Reply(unsigned status, const std::string& why)> refusal;
    // If set, it may refuse a peer before anything is read.
    std::function<std::optional<Reply>(int socket)> check_peer;
  };

  // `listener` is a Unix socket.
  Server(const Loop& loop, sys::Fd listener, Options options);
  // Gives replies that are under way two seconds, and waits for the handlers.
  ~Server();

  struct State;

 private:
  std::shared_ptr<State> state_;
};

}  // namespace hutch::http
