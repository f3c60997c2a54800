#pragma once

#include <optional>

#include "gateway/credentials/json_text.h"

// JSON-RPC as the editors' filters read it. What they pass on from an agent is written anew, so no reader can take it
// for anything else.
namespace hutch::gateway {

struct RpcMessage {
  // Nothing unless it is one request, notification or response.
  static std::optional<RpcMessage> parse(std::string_view text);

  [[nodiscard]] bool is_response() const { return method.empty(); }
  [[nodiscard]] std::string id_text() const;
  [[nodiscard]] std::string text() const;
  // The error that answers it. Empty unless it is a request.
  [[nodiscard]] std::string refusal(const std::string& why) const;

  std::optional<json::value> id;
  std::string method;
  bool is_error = false;
  json::value body;  // The parameters, the result or the error.
};

// What becomes of one message. Each part may be empty.
struct Passage {
  std::string onward;
  std::string back;
  std::string note;  // For the user.
};

}  // namespace hutch::gateway
