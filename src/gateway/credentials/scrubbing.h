#pragma once

#include "sys/text.h"

// Takes secrets out of what a server sends back.
namespace hutch::gateway {

class Scrubber {
 public:
  // Shorter ones would be found all over ordinary text.
  static constexpr size_t least_secret_bytes = 8;

  // Each is one line of text.
  explicit Scrubber(const Strings& secrets);

  // The length stays, so no framing changes.
  [[nodiscard]] std::string scrubbed(std::string text) const;

  // For a stream. It holds back the end of an unfinished line, whatever that is: if it held only what looks
  // like the start of a secret, the delay would spell the secret out.
  std::string operator()(std::string_view bytes, bool is_last);

 private:
  Strings forms_;
  size_t longest_ = 1;
  std::string held_;
};

// The same for a server's WebSocket frames. A message is passed on when it is whole.
class WebSocketScrubber {
 public:
  static constexpr size_t max_message_bytes = size_t{64} << 20;

  explicit WebSocketScrubber(Scrubber scrubber) : scrubber_(std::move(scrubber)) {}

  // Throws at a frame that it can't search.
  std::string operator()(std::string_view bytes, bool is_last);

 private:
  Scrubber scrubber_;
  std::string input_;
  std::string message_;
  unsigned opcode_ = 0;
};

}  // namespace hutch::gateway
