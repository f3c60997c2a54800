#include "supervisor/activity.h"

#include <algorithm>
#include <array>

namespace hutch::supervisor {
namespace {

// An agent at work moves its spinner more often than this.
constexpr std::chrono::seconds longest_pause{3};
// One that draws nothing may wait long for its model or a tool.
constexpr std::chrono::minutes longest_silent_turn{5};
constexpr Milliseconds longest_echo{500};

// Codex runs no hook that the user has not reviewed, but says this in its title. So does Gemini, also without hooks.
bool announces_dialog(std::string_view title) {
  return title.starts_with("[ ! ] Action Required") || title.starts_with("[ . ] Action Required") ||
         title.starts_with("\u270B  Action Required");
}

// Claude Code, Codex and Gemini CLI ask this before any hook runs.
bool asks_for_trust(std::string_view screen) {
  return std::ranges::any_of(std::array{"Yes, I trust this folder", "Trust and continue", "Trust parent folder"},
                             [&](const char* choice) { return screen.find(choice) != std::string_view::npos; });
}

}  // namespace

void Activity::hear(const ipc::Plea& plea, Clock::time_point now) {
  if (plea.opens_dialog) dialog_ = now;
  if (plea.turn == ipc::Turn::unknown) return;
  dialog_.reset();
  ++turn_marks;
  // An end says nothing of later times, unless the next beginning will be told too.
  if (plea.turn == ipc::Turn::begins || turn_ != ipc::Turn::unknown) turn_ = plea.turn;
  turned_ = now;
}

// No agent tells when a dialog is answered or a turn is interrupted. Both take a key, and the screen shows the rest.
ipc::Standing::Work Activity::judge(const Signs& signs, Clock::time_point now) const {
  using enum ipc::Standing::Work;
  if (announces_dialog(signs.title) || (signs.has_terminal && dialog_ && signs.input < *dialog_)) return in_dialog;
  if (asks_for_trust(signs.first_screen)) return in_dialog;
  const bool is_untouched = signs.input <= turned_;
  if (turn_ == ipc::Turn::ends && is_untouched && traffic_ < turned_ + longest_pause) return idle;
  if (turn_ == ipc::Turn::begins && is_untouched && signs.output < turned_ &&
      now - std::max(turned_, traffic_) < longest_silent_turn)
    return working;
  const bool is_echo = turn_ != ipc::Turn::begins && signs.output < signs.input + longest_echo;
  return now - traffic_ < longest_pause || (now - signs.output < longest_pause && !is_echo) ? working : unknown;
}

}  // namespace hutch::supervisor
