#pragma once

#include "ipc/session.h"
#include "supervisor/terminal/terminal.h"

namespace hutch::supervisor {

// A command that this process stands in for: it gets our signals, and our streams or terminal.
class Foreground {
 public:
  // From here on, signals wait for the command instead of ending this process.
  explicit Foreground(sys::EventLoop& loop);

  // With `streams`, the command gets those and no terminal.
  void start(const ipc::SpawnChannel& spawner, ipc::Spawn request, std::optional<std::array<int, 3>> streams = {});

  // Before `start`. There is a prompt only if the command gets the whole terminal.
  void offer_prompt(char key, Prompt::Answer answer) { prompt_offer_.emplace(key, std::move(answer)); }
  [[nodiscard]] Prompt* prompt() const { return terminal_ ? terminal_->prompt() : nullptr; }
  // Waits for the command's last news, and gives the terminal back.
  const ipc::Session& finish();

  // True once `start` has asked for the command, and once the command runs.
  [[nodiscard]] bool was_started() const { return session_ != nullptr; }
  [[nodiscard]] bool has_started() const { return session_ && session_->pid != 0; }
  [[nodiscard]] bool has_finished() const { return session_ && session_->finished(); }

  bool may_set_clipboard = false;
  Strings notes;  // After `finish`: what the terminal was spared.
  PasteKey::Handler on_paste;
  std::function<void()> on_start;
  std::function<void(int)> on_idle_signal;  // For a signal that arrives when there is no command.

 private:
  void hear_init();
  void forward(int number);
  void suspend();

  sys::EventLoop& loop_;
  sys::Fd signals_;
  std::optional<std::pair<char, Prompt::Answer>> prompt_offer_;
  std::unique_ptr<Terminal> terminal_;
  std::unique_ptr<ipc::Session> session_;
  sys::Watch signal_watch_;
  sys::Watch session_watch_;
};

}  // namespace hutch::supervisor
