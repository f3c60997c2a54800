#pragma once

#include "ipc/terminal_reader.h"

namespace hutch::supervisor {

// The command's screen, in a reader of its own. What that draws is filtered like the command's output, and if it fails,
// only the picture is lost. Each text that is returned is for the user's terminal.
class KeptScreen {
 public:
  KeptScreen(ipc::TerminalReader& filter, winsize size) : filter_(filter), size_(size) {}

  void follow(std::string_view shown);
  void resize(winsize size);

  std::string enter() { return restore_title() + draw(Kind::enter); }
  std::string leave() { return has_notice_ = false, draw(Kind::leave); }
  // An empty screen in known modes for hutch, and the command's own back.
  [[nodiscard]] std::string cover() const;
  std::string uncover();
  std::string show_notice(const std::string& text);
  std::string hide_notice() { return std::exchange(has_notice_, false) ? draw(Kind::hide_notice) : ""; }
  std::string restore_title();

  // These two are the command's own words, and not for a terminal.
  std::string text() { return read(Kind::text); }
  std::string rest_of_plain() { return read(Kind::rest_of_plain); }

  // True once for each time that the picture was lost, and the command must be made to draw again.
  bool take_was_lost() { return std::exchange(was_lost_, false); }

  ipc::ScreenNews latest;
  std::string title;  // The command's own words.

 private:
  using Kind = ipc::ScreenStep::Kind;

  std::string draw(Kind kind, std::string text = "");
  std::string read(Kind kind);
  void ask(const ipc::ScreenStep& step);

  ipc::TerminalReader& filter_;
  winsize size_;
  std::optional<ipc::Reader> reader_;
  int losses_ = 0;
  bool was_lost_ = false;
  bool has_notice_ = false;
};

}  // namespace hutch::supervisor
