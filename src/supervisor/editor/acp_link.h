#pragma once

#include <array>

#include "ipc/channel.h"
#include "sys/event_loop.h"

namespace hutch::supervisor {

// Puts a filter between the caller's input and output, behind which is an editor, and the command's.
class AcpLink {
 public:
  // Gets an MCP server that the editor passes in, and returns what takes its place.
  using OnServer = std::function<std::string(const std::string& written)>;

  AcpLink(sys::EventLoop& loop, const plan::EditorScope& scope, OnServer on_server);

  // The command's. Once it has them, they must be closed here.
  [[nodiscard]] std::array<int, 3> streams() const { return {input_.get(), output_.get(), errors_.get()}; }
  void close_streams();

  // Waits until the command's last words are through.
  void finish();

 private:
  void hear_filter();

  OnServer on_server_;
  sys::Fd input_;
  sys::Fd output_;
  sys::Fd errors_;  // The caller's own could be a way round the filter.
  sys::Child filter_;
  ipc::GatewayChannel channel_;
  sys::Watch watch_;
};

}  // namespace hutch::supervisor
