#pragma once

#include <string>
#include <string_view>

namespace hutch::sys {

// Keeps the clipboard's content from a command. A question about it can also go by way of a pipe and `cat`.
class TerminalInput {
 public:
  std::string filter(std::string_view bytes);

 private:
  size_t reply_matched_ = 0;
};

// Reads the replies that are still on their way, which would otherwise be typed at the user's shell.
void drain_replies(int terminal);

}  // namespace hutch::sys
