#pragma once

#include "ipc/readers.h"

namespace hutch::ipc {

// Has a reader filter a command's output for the user's terminal. Once that has failed, nothing more is shown.
class TerminalReader {
 public:
  // So that a block and its answer each fit in one packet.
  static constexpr size_t best_block = 1920;

  TerminalReader(const sys::Path& hutch_executable, bool may_set_clipboard)
      : reader_(hutch_executable), may_set_clipboard_(may_set_clipboard) {}

  // Without `may_ask`, replies would go to another program, so no question passes.
  std::string filter(std::string_view bytes, bool may_ask = true);

  // For a drawing of the whole screen or a part, which may come in the middle of a sequence of the command's.
  std::string filter_alone(std::string_view bytes);

  // Turns off the reports of the mouse, focus and keys that the command has left on.
  std::string end() { return ask(EndOutput{}); }

  // Reads what the terminal still has to reply.
  void drain(int terminal);
  bool take_awaits_reply() { return std::exchange(awaits_reply_, false); }

  Shown latest;  // Without its text.
  std::string failure;

 private:
  std::string ask(const ReaderMessage& question);

  Reader reader_;
  bool may_set_clipboard_;
  bool awaits_reply_ = false;
};

}  // namespace hutch::ipc
