#pragma once

#include "ipc/session.h"
#include "supervisor/terminal/attachments.h"
#include "supervisor/terminal/front.h"

namespace hutch::supervisor {

// A command that this process stands in for: it gets our signals, and our streams or terminal.
class Foreground {
 public:
  // From here on, signals wait for the command instead of ending this process.
  explicit Foreground(sys::EventLoop& loop, pid_t front = 0);

  // With `streams`, the command gets those and no terminal.
  void start(const ipc::SpawnChannel& spawner, ipc::Spawn request, std::optional<std::array<int, 3>> streams = {});

  // Before `start`. There is a prompt only if the command gets the whole terminal.
  void offer_prompt(char key, Prompt::Answer answer) { prompt_offer_.emplace(key, std::move(answer)); }
  [[nodiscard]] Prompt* prompt() const { return terminal_ ? terminal_->prompt() : nullptr; }
  // For `hutch attach`. Throws to refuse.
  void show_to(const ipc::ShowTerminal& wanted, const std::vector<sys::Fd>& descriptors);
  // False if the line is for standard error instead.
  bool say(const std::string& text);
  // On the command's terminal, if it has one.
  [[nodiscard]] Clock::time_point last_output() const {
    return terminal_ ? terminal_->last_output : Clock::time_point();
  }
  [[nodiscard]] Clock::time_point last_input() const { return terminal_ ? terminal_->last_input : Clock::time_point(); }
  [[nodiscard]] std::string title() const { return terminal_ ? terminal_->title() : ""; }
  [[nodiscard]] std::string screen_text() const { return terminal_ ? terminal_->screen_text() : ""; }
  // Waits for the command's last news, and gives the terminal back.
  const ipc::Session& finish();

  // True once `start` has asked for the command, and once the command runs.
  [[nodiscard]] bool was_started() const { return session_ != nullptr; }
  [[nodiscard]] bool has_started() const { return session_ && session_->pid != 0; }
  [[nodiscard]] bool has_finished() const { return session_ && session_->finished(); }

  bool may_set_clipboard = false;
  std::optional<Detaching> detaching;  // Before `start`.
  Strings notes;                       // After `finish`: what the terminal was spared.
  PasteKey::Handler on_paste;
  std::function<void()> on_start;
  std::function<void(int)> on_idle_signal;  // For a signal that arrives when there is no command.

 private:
  void set_up_terminal(ipc::Spawn& request);
  [[nodiscard]] bool has_left_caller() const { return attachments_ && attachments_->has_left_caller(); }
  void hear_init();
  void forward(int number);
  void suspend();

  sys::EventLoop& loop_;
  pid_t front_;
  CommandSignals signals_;
  std::optional<std::pair<char, Prompt::Answer>> prompt_offer_;
  std::unique_ptr<Terminal> terminal_;
  std::optional<Attachments> attachments_;
  std::unique_ptr<ipc::Session> session_;
  sys::Watch signal_watch_;
  sys::Watch session_watch_;
};

}  // namespace hutch::supervisor
