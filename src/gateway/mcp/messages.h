#pragma once

#include <functional>
#include <optional>

#include "gateway/credentials/scrubbing.h"
#include "plan/mcp.h"

// What may pass between an agent and one MCP server, on any transport.
namespace hutch::gateway {

constexpr size_t max_mcp_message_bytes = size_t{64} << 20;

class McpFilter {
 public:
  McpFilter(std::string server, plan::ToolLimit tools, const Strings& secrets);

  [[nodiscard]] bool limits_tools() const { return tools_.exists(); }

  // For a message of the agent's. Nothing if it may pass, and else the error that answers it. One that may pass is
  // left on a single line.
  [[nodiscard]] std::optional<std::string> refusal_of(std::string& message) const;
  // A message of the server's, without secrets and without the tools that can't be called.
  [[nodiscard]] std::string shown(std::string message) const;

  Scrubber scrubber;

 private:
  std::string server_;
  plan::ToolLimit tools_;
};

// Cuts a stream into lines, and throws at one that is over the limit of a message.
class LineSplitter {
 public:
  // The lines that these bytes complete, without their ends. The last bytes complete one too.
  Strings add(std::string_view bytes, bool is_last);

 private:
  std::string unfinished_;
};

// Writes a server's stream of events anew, each one whole.
class EventFilter {
 public:
  // Gets an event's type and its data, and returns the data to pass on.
  using Rewrite = std::function<std::string(const std::string& type, std::string data)>;

  EventFilter(Scrubber scrubber, Rewrite rewrite) : scrubber_(std::move(scrubber)), rewrite_(std::move(rewrite)) {}

  std::string operator()(std::string_view bytes, bool is_last);

 private:
  std::string finish_event();

  Scrubber scrubber_;
  Rewrite rewrite_;
  LineSplitter lines_;
  std::string fields_;  // All but the data, as they came.
  std::string type_;
  std::optional<std::string> data_;
};

}  // namespace hutch::gateway
