#pragma once

#include <functional>

#include "supervisor/terminal/key_reader.h"

namespace hutch::supervisor {

// Notices the user's Ctrl-V. The command can make a terminal type, so it counts only outside any sequence or paste.
class PasteKey {
 public:
  // Returns what takes the key's place, if anything does.
  using Handler = std::function<std::optional<std::string>()>;

  explicit PasteKey(Handler handler) : handler_(std::move(handler)) {}

  // Returns what is for the command.
  std::string filter_input(std::string_view input);

 private:
  Handler handler_;
  KeyReader keys_;
};

}  // namespace hutch::supervisor
