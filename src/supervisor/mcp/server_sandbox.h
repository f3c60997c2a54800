#pragma once

#include <list>

#include "config/embedding.h"
#include "ipc/channel.h"
#include "sys/event_loop.h"
#include "sys/files.h"

namespace hutch::supervisor {

// The sandbox of one MCP server. It has a supervisor of its own, which this one owns as a program that embeds it would.
class ServerSandbox {
 public:
  // Returns while it starts. `agents_view` is a mount namespace.
  ServerSandbox(sys::EventLoop& loop, const plan::LocalServer& server, const config::Embedding& embedding,
                int agents_view);
  ServerSandbox(const ServerSandbox&) = delete;
  ServerSandbox& operator=(const ServerSandbox&) = delete;
  ~ServerSandbox() = default;

  // Starts the server for one client, as soon as the sandbox is there.
  void connect(sys::Fd client);

  // Waits for the answer, and throws a refusal.
  ipc::ControlMessage ask(const ipc::ControlMessage& question);
  std::vector<plan::Request> requests();

  // In two steps, so that several can end side by side.
  void begin_stop() const;
  // Adds what the user must hear of.
  void finish(plan::Report& report);

  [[nodiscard]] bool has_ended() const { return has_ended_; }

  std::function<void()> on_request;

 private:
  struct Connection {
    sys::Child filter;
    sys::Watch watch;
  };

  // Nothing unless the message is an answer.
  std::optional<ipc::ControlMessage> hear();
  void serve_waiting();
  void serve(const sys::Fd& client);
  [[nodiscard]] std::string about_it(const std::string& text) const;

  sys::EventLoop& loop_;
  const plan::LocalServer& server_;
  sys::Fd errors_ = sys::memory_file();
  sys::Child supervisor_;
  ipc::ControlChannel channel_;
  ipc::SpawnChannel spawner_;
  sys::Watch watch_;
  sys::Watch request_watch_;
  std::vector<sys::Fd> waiting_;
  std::list<Connection> connections_;
  Strings launch_notes_;
  std::optional<plan::Report> report_;
  std::string failure_;
  bool has_ended_ = false;
  bool has_failed_once_ = false;  // The server, on its own.
};

}  // namespace hutch::supervisor
