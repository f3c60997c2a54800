#pragma once

#include <map>
#include <utility>

#include "sys/escapes.h"

namespace hutch::reader {

// Follows the command's output far enough to put its screen back after hutch has drawn over it.
//
// A terminal keeps its main screen while the alternate one is shown. If the command has the
// alternate one itself, what it has drawn since it last cleared that is played again.
class Screen {
 public:
  void follow(std::string_view output);
  void note_resize() { is_stale_ = true; }

  // Gives hutch an empty screen in known modes, whatever the command has left half done.
  [[nodiscard]] std::string cover() const;
  [[nodiscard]] std::string uncover() const;
  // True if `uncover` is not enough, and the command must be made to draw again.
  [[nodiscard]] bool needs_redraw() const { return is_alternate_ && is_stale_; }

  [[nodiscard]] bool is_between_tokens() const { return parser_.is_between_tokens(); }
  // The sequence with which the command last set the title, if it has since this was last called.
  std::string take_title() { return std::exchange(title_, ""); }

 private:
  void follow_csi(const std::string& sequence);
  void follow_modes(const std::string& sequence);
  void restart_journal();
  void journal(const std::string& token);

  sys::EscapeParser parser_;
  bool is_alternate_ = false;
  bool is_stale_ = false;
  std::string journal_;
  std::string margins_;  // These three as the sequences that set them.
  std::string style_;
  std::string position_;
  std::map<int, bool> modes_{{6, false}, {7, true}, {25, true}};  // Origin, wrapping, and the cursor.
  std::string title_;
};

}  // namespace hutch::reader
