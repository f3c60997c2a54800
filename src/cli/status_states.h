#pragma once

#include <map>

#include "supervisor/registry/registry.h"
#include "sys/process_table.h"

namespace hutch::cli {

struct LiveState {
  enum class State : uint8_t { waiting, working, idle };
  // Why its supervisor has had no say.
  enum class Trouble : uint8_t { none, suspended, silent };

  [[nodiscard]] std::string_view state_name() const;

  supervisor::Record record;
  State state = State::idle;
  Trouble trouble = Trouble::none;
  bool is_in_dialog = false;
  bool has_log = false;
  bool is_known = false;  // Or else only its use of the processor can tell.
  uint32_t turn_marks = 0;
  std::vector<plan::Request> requests;
};

// Finds out what live sandboxes are doing. It asks all their supervisors at once, and waits only so long for them.
class StateSurvey {
 public:
  explicit StateSurvey(Milliseconds patience) : patience_(patience) {}

  // Without a look at the processor, so what is not known to work counts as idle.
  std::vector<LiveState> ask(const supervisor::Registry& registry, std::vector<supervisor::Record> records);
  // With that. The first look takes a moment, and later ones compare with the one before.
  std::vector<LiveState> survey(const supervisor::Registry& registry, std::vector<supervisor::Record> records);

 private:
  struct Line {
    ipc::ControlChannel channel;
    Clock::time_point asked;
    bool awaits_answer = false;
    std::optional<ipc::Standing> latest;
  };
  struct Sample {
    Clock::time_point time;
    std::multimap<pid_t, sys::ProcessEntry> by_parent;
  };

  static Sample take_sample();
  void hear(Line& line, LiveState& live) const;

  Milliseconds patience_;
  std::map<std::string, Line> lines_;  // A supervisor that is stalled gets a single question, however long it takes.
  Sample sample_;
};

}  // namespace hutch::cli
