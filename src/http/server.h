#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <stop_token>

#include "sys/process.h"

// A server for handlers that block. One thread does the reading and writing for all servers, and a
// connection's handlers run on a thread of its own, so that a slow one holds up nobody.
namespace hutch::http {

using HeaderFields = std::map<std::string, std::string>;

struct Request {
  // Each is empty if it is missing. A field's name is in lower case.
  [[nodiscard]] std::string field(const std::string& name) const {
    return fields.contains(name) ? fields.at(name) : "";
  }
  [[nodiscard]] std::string parameter(const std::string& name) const {
    const auto found = query.find(name);
    return found == query.end() ? "" : found->second;
  }

  std::string method;
  std::string target;
  Strings path;  // The decoded segments.
  std::multimap<std::string, std::string> query;
  HeaderFields fields;
  std::string body;
  bool is_well_formed = true;  // If not, it has no path or query, and can only be forwarded.
};

struct Reply {
  unsigned status = 200;
  std::string body;
  std::string content_type = "application/json";
  HeaderFields fields;
};

// A connection to another server.
struct Upstream {
  sys::Fd socket;
  std::string fingerprint;  // If set, it speaks TLS, with this certificate.
};

// A request's body and its reply, bit by bit. Unless a reply is ended, the peer sees a broken stream. The calls
// wait for the peer, and those that send do nothing once it is gone.
class Stream {
 public:
  virtual void begin(std::string_view content_type, const HeaderFields& fields = {}) = 0;
  virtual void send(std::string_view bytes) = 0;
  virtual void end(std::string_view last_bytes = "") = 0;
  // A whole reply, with a part of a file as its body.
  virtual void send_file(const Reply& head, int file, uint64_t offset, uint64_t size) = 0;
  // The next piece of a body that was left to the handler, or nothing at its end. Throws if it is cut short.
  virtual std::string_view read() = 0;
  // Passes on a request whose body was left to the handler, and then its reply or upgrade. A field of `changes` that
  // is empty is removed. Throws only if no reply has begun.
  virtual void forward(Upstream upstream, const HeaderFields& changes) = 0;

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

  // One request, and all of its reply. It blocks, so it is not for the loop's own thread.
  [[nodiscard]] Reply fetch(Upstream upstream, const Request& request, Milliseconds limit) const;

  struct State;
  [[nodiscard]] State& state() const { return *state_; }

 private:
  std::unique_ptr<State> state_;
};

// A server's certificate chain and key.
class Identity {
 public:
  Identity(const std::string& certificate_file, const std::string& key_file);
  ~Identity();
  [[nodiscard]] std::string fingerprint() const;

  struct State;
  [[nodiscard]] State& state() const { return *state_; }

 private:
  std::unique_ptr<State> state_;
};

class Server {
 public:
  // What becomes of a request whose header has come.
  struct Screening {
    std::optional<Reply> refusal;
    bool leaves_body = false;  // To the handler, and so without a limit.
  };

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
    // If set, it sees each request before its body is read. It must not block.
    std::function<Screening(const Request&)> screen;
    // Anyone can connect to TCP, so there a connection that asks for nothing is closed.
    bool is_tcp = false;
    const Identity* identity = nullptr;
  };

  Server(const Loop& loop, sys::Fd listener, Options options);
  // Gives replies that are under way two seconds, and waits for the handlers.
  ~Server();
  // Takes no more requests. False if a handler is still at work after `limit`.
  bool wind_down(Milliseconds limit);

  struct State;

 private:
  std::shared_ptr<State> state_;
};

}  // namespace hutch::http
