#pragma once

#include "plan/grant.h"
#include "supervisor/terminal/kept_screen.h"
#include "supervisor/terminal/key_reader.h"
#include "sys/event_loop.h"

namespace hutch::supervisor {

enum class Choice : uint8_t { once, always, no };

// A request as the user reads it. Each line is plain text.
Strings describe_request(const plan::Request& request);

// Terminals know one sequence for a notification or the other, and ignore what they don't.
bool terminal_takes_777();

// Tells the user of waiting requests on the caller's terminal, and takes their answers there.
//
// The command can make a terminal type, by asking it questions. So the key counts only outside any
// escape sequence or paste, and an answer only by itself, after the terminal has been still.
class Prompt {
 public:
  // Returns what to tell the user. Throws to refuse.
  using Answer = std::function<Strings(uint32_t id, Choice choice)>;

  struct Terminal {
    std::function<void(std::string_view)> write;
    std::function<void(std::string)> set_notice;
    std::function<void(bool)> pause_output;
  };

  Prompt(sys::EventLoop& loop, KeptScreen& screen, char key, Answer answer, Terminal terminal)
      : loop_(loop), screen_(screen), key_(key), answer_(std::move(answer)), terminal_(std::move(terminal)) {}

  void show(const std::vector<plan::Request>& waiting);
  // Returns what is for the command.
  std::string filter_input(std::string_view input);
  // After it was written.
  void follow_output(bool has_new_title);
  void note_resize();
  // Leaves the terminal as the command had it.
  void leave();
  // On another terminal, which has heard of nothing yet.
  void arrive(bool takes_777);
  [[nodiscard]] bool takes_key() const { return is_open_ || !waiting_.empty(); }

 private:
  void open();
  void close();
  void next();
  void draw();
  void settle();
  void take_key(const sys::TypedKey& key);
  void announce();
  void withdraw_notices();
  [[nodiscard]] std::string key_name() const;

  sys::EventLoop& loop_;
  KeptScreen& screen_;
  char key_;
  Answer answer_;
  Terminal terminal_;
  KeyReader input_;

  std::vector<plan::Request> waiting_;
  uint32_t announced_ = 0;  // The newest request's id.
  Clock::time_point last_bell_;
  bool has_title_ = false;
  bool is_title_current_ = true;
  bool takes_777_ = terminal_takes_777();

  bool is_open_ = false;
  bool is_settled_ = false;
  bool is_answering_ = false;
  std::optional<plan::Request> shown_;
  Strings outcome_;  // Shown until the next key.
  sys::Watch settling_;
};

}  // namespace hutch::supervisor
