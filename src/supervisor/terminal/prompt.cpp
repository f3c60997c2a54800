#include "supervisor/terminal/prompt.h"

#include <algorithm>

#include "sys/error.h"
#include "sys/format.h"
#include "sys/process.h"

namespace hutch::supervisor {
namespace {

using PromptToken = sys::EscapeParser::Token;
using sys::TypedKey;

// What a terminal says when it is asked something, as opposed to a key or the mouse.
bool is_reply(PromptToken token, const std::string& text) {
  if (token == PromptToken::string) return true;
  return token == PromptToken::csi &&
         (std::string_view("Rcnty").find(text.back()) != std::string_view::npos || text.starts_with("\x1b[?"));
}

}  // namespace

bool terminal_takes_777() {
  const std::string name = sys::get_env("TERM").value_or("");
  return sys::get_env("VTE_VERSION") || name.starts_with("foot") || name.starts_with("rxvt");
}

Strings describe_request(const plan::Request& request) {
  if (const plan::Grant& first = request.grants.at(0); first.is_link()) {
    const std::string asker = first.server.empty() ? "The command" : "The MCP server " + first.server;
    // The host comes last too, where a long link can't push it off the screen.
    return {asker + " asks to open this in your browser:", "    " + first.value, sys::printable(request.reason)};
  }
  const bool has_own_reason = request.is_connection || request.is_offer;
  Strings lines{request.is_offer        ? request.reason
                : request.is_connection ? sys::format("Waiting: {}. To permit it:", request.reason)
                                        : "The command asks for:"};
  for (const auto& grant : request.grants) lines.push_back("    " + plan::text_of({grant}));
  for (const auto& caution : request.cautions) lines.push_back("Note: " + caution);
  if (!has_own_reason && !request.reason.empty()) {
    // Runs of spaces could lay out what looks like a line of ours.
    lines.push_back(
        sys::format("Its reason, in its own words: \"{}\"", sys::join(sys::split(request.reason, ' '), " ")));
  }
  for (auto& line : lines) line = sys::printable(line);
  return lines;
}

std::string Prompt::key_name() const { return sys::format("Ctrl-{}", static_cast<char>(std::toupper(key_))); }

void Prompt::show(const std::vector<plan::Request>& waiting) {
  waiting_ = waiting;
  is_title_current_ = false;
  const bool was_answered = shown_ && std::ranges::count(waiting, shown_->id, &plan::Request::id) == 0;
  if (is_open_ && !is_answering_) was_answered ? next() : draw();
  if (!is_open_) announce();
}

void Prompt::follow_output(bool has_new_title) {
  if (has_new_title && has_title_) is_title_current_ = false;
  if (!is_title_current_) announce();
}

void Prompt::arrive(bool takes_777) {
  takes_777_ = takes_777;
  announced_ = 0;
  has_title_ = is_title_current_ = false;
  announce();
}

void Prompt::withdraw_notices() {
  terminal_.set_notice("");
  if (std::exchange(has_title_, false)) terminal_.write("\x1b[23;2t" + screen_.restore_title());
}

// It waits for a gap, since it would break a sequence of the command's.
void Prompt::announce() {
  if (!screen_.latest.is_between_tokens) return;
  is_title_current_ = true;
  const auto is_urgent = [](const plan::Request& request) { return !request.is_offer; };
  const auto newest = std::ranges::find_if(waiting_.rbegin(), waiting_.rend(), is_urgent);
  if (newest == waiting_.rend()) {
    withdraw_notices();
    if (!waiting_.empty()) terminal_.set_notice(sys::format(" hutch: {} to publish a port ", key_name()));
    return;
  }
  const std::string count = sys::counted(std::ranges::count_if(waiting_, is_urgent), "request");
  const std::string line = sys::format("hutch: {}, press {}", count, key_name());
  terminal_.set_notice(" " + line + " ");
  std::string text = std::exchange(has_title_, true) ? "" : "\x1b[22;2t";
  text += sys::format("\x1b]2;{}\x1b\\", line);
  if (std::exchange(announced_, std::max(announced_, newest->id)) < newest->id &&
      Clock::now() - last_bell_ > std::chrono::seconds(2)) {
    last_bell_ = Clock::now();
    text +=
        sys::format("\a\x1b]{}press {} to answer {}\x1b\\", takes_777_ ? "777;notify;hutch;" : "9;hutch: ", key_name(),
                    newest->grants[0].is_link() ? "a link" : plan::text_of(newest->grants));
  }
  terminal_.write(text);
}

std::string Prompt::filter_input(std::string_view input) {
  input_.begin_input();
  const bool was_open = is_open_;
  bool is_alone = input_.is_at_rest();
  std::string passed;
  std::vector<TypedKey> keys;
  for (const char byte : input) {
    if (!is_open_) passed += byte;
    const auto [token, key] = input_.feed(byte);
    if (token == PromptToken::none) continue;
    const std::string& text = input_.text();
    is_alone &= key.has_value();
    if (is_open_ && is_reply(token, text)) passed += text;
    if (!key || !key->is_press) continue;
    keys.push_back(*key);
    if (!is_open_ && key->has_ctrl && key->code == static_cast<char32_t>(key_) && !waiting_.empty()) {
      passed.resize(passed.size() - std::min(passed.size(), text.size()));
      open();
    }
  }
  if (was_open && input == "\x1b") keys.push_back({.code = 0x1B});
  if (was_open && is_settled_ && is_alone && keys.size() == 1) {
    take_key(keys[0]);
  } else if (is_open_ && !keys.empty()) {
    settle();
  }
  return passed;
}

void Prompt::take_key(const TypedKey& key) {
  const size_t choice = key.has_ctrl || key.code > 0x7F ? std::string_view::npos
                                                        : std::string_view("yan").find(static_cast<char>(key.code));
  if (!shown_) {
    next();
    return;
  }
  if (key.code == 0x1B || key.code == 'q' ||
      (key.has_ctrl && (key.code == 'c' || key.code == static_cast<char32_t>(key_)))) {
    close();
    return;
  }
  if (choice == std::string_view::npos ||
      (static_cast<Choice>(choice) == Choice::always && shown_->grants[0].is_link()))
    return;
  is_answering_ = true;
  try {
    outcome_ = answer_(std::exchange(shown_, std::nullopt)->id, static_cast<Choice>(choice));
    if (static_cast<Choice>(choice) == Choice::always) outcome_.pop_back();  // That it was saved.
  } catch (const sys::Error& error) {
    outcome_ = {error.what()};
  }
  is_answering_ = false;
  if (outcome_.empty()) {
    next();
    return;
  }
  draw();
  settle();
}

void Prompt::open() {
  is_open_ = true;
  terminal_.pause_output(true);
  terminal_.set_notice("");
  terminal_.write(screen_.cover());
  next();
}

void Prompt::next() {
  outcome_.clear();
  if (waiting_.empty()) {
    close();
    return;
  }
  const auto urgent = std::ranges::find(waiting_, false, &plan::Request::is_offer);
  shown_ = urgent == waiting_.end() ? waiting_.front() : *urgent;
  announced_ = std::max(announced_, waiting_.back().id);
  is_settled_ = false;
  draw();
  settle();
}

// Whoever was typing when it opened goes on for a moment. The choices show once they count.
void Prompt::settle() {
  if (std::exchange(is_settled_, false)) draw();
  settling_ = loop_.after(Milliseconds(300), [this] {
    is_settled_ = true;
    draw();
  });
}

void Prompt::draw() {
  const size_t others = waiting_.size() - std::min<size_t>(waiting_.size(), 1);
  std::string text = sys::format("\x1b[H\x1b[2J\x1b[7m hutch \x1b[0m{}\r\n\r\n",
                                 shown_ && others > 0 ? sys::format(" {} more waiting", others) : "");
  for (const auto& line : shown_ ? describe_request(*shown_) : outcome_) text += sys::printable(line) + "\r\n";
  if (is_settled_ && shown_ && shown_->grants[0].is_link()) {
    text += "\x1b[1my\x1b[0m open it   \x1b[1mn\x1b[0m no   Esc leaves it for later.";
  } else if (is_settled_) {
    text += shown_ ? "\r\n  \x1b[1my\x1b[0m  yes, for this run\r\n  \x1b[1ma\x1b[0m  always, for this project\r\n  "
                     "\x1b[1mn\x1b[0m  no\r\n\r\nEsc leaves it for later."
                   : "\r\nPress a key.";
  }
  terminal_.write(text);
}

void Prompt::close() {
  if (!std::exchange(is_open_, false)) return;
  shown_.reset();
  settling_.reset();
  is_settled_ = false;
  terminal_.write(screen_.uncover());
  terminal_.pause_output(false);
  announce();
}

void Prompt::note_resize() {
  if (is_open_) draw();
}

void Prompt::leave() {
  close();
  withdraw_notices();
  is_title_current_ = waiting_.empty();
}

}  // namespace hutch::supervisor
