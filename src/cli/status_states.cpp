#include "cli/status_states.h"

#include <algorithm>
#include <set>
#include <thread>

#include "sys/error.h"
#include "sys/files.h"

namespace hutch::cli {
namespace {

struct ProcessorUse {
  int64_t ticks = 0;
  bool is_running = false;
};

ProcessorUse processor_use_below(pid_t init, const std::multimap<pid_t, sys::ProcessEntry>& by_parent) {
  ProcessorUse use;
  // A table that was read while pids were reused may have a loop.
  std::set<pid_t> seen{init};
  for (std::vector<pid_t> parents{init}; !parents.empty();) {
    auto [child, end] = by_parent.equal_range(parents.back());
    for (parents.pop_back(); child != end; ++child) {
      const sys::ProcessEntry& process = child->second;
      if (!seen.insert(process.pid).second) continue;
      use.ticks += static_cast<int64_t>(process.cpu_ticks);
      use.is_running |= process.is_running;
      parents.push_back(process.pid);
    }
  }
  return use;
}

// An idle agent takes a twentieth of a processor. On a busy machine, work may get no more, but is always in line.
bool is_at_work(const ProcessorUse& before, const ProcessorUse& after, Clock::duration between) {
  const double seconds = static_cast<double>(after.ticks - before.ticks) / static_cast<double>(::sysconf(_SC_CLK_TCK));
  return seconds > std::chrono::duration<double>(between).count() / 5 || (before.is_running && after.is_running);
}

}  // namespace

std::string_view LiveState::state_name() const {
  return std::array{"waiting", "working", "idle"}.at(static_cast<size_t>(state));
}

std::vector<LiveState> StateSurvey::ask(const supervisor::Registry& registry, std::vector<supervisor::Record> records) {
  const std::string pid_space = supervisor::current_pid_space();
  std::vector<LiveState> states;
  std::map<std::string, Line> lines;
  for (auto& record : records) {
    LiveState& live =
        states.emplace_back(LiveState{.record = std::move(record), .trouble = LiveState::Trouble::silent});
    live.has_log = sys::try_lstat(registry.log_path(live.record.name)).has_value();
    if (live.record.pid_space != pid_space) {
      live.record.processes.clear();
    } else if (sys::read_process(live.record.pid).value_or(sys::ProcessEntry{}).is_suspended) {
      live.trouble = LiveState::Trouble::suspended;
      continue;
    }
    Line& line = lines[live.record.name] = std::move(lines_[live.record.name]);
    if (!line.channel) line = {registry.try_connect(live.record.name)};
    if (line.channel && !line.awaits_answer) {
      line.asked = Clock::now();
      line.awaits_answer = line.channel.try_send(ipc::Standing{});
      if (!line.awaits_answer) line = {};
    }
  }
  lines_ = std::move(lines);
  for (auto& live : states) {
    if (const auto line = lines_.find(live.record.name); line != lines_.end()) hear(line->second, live);
  }
  return states;
}

void StateSurvey::hear(Line& line, LiveState& live) const try {
  // So long, an earlier answer stands. Otherwise a watch would lose a request whenever its supervisor is a little late.
  constexpr std::chrono::seconds longest_delay{10};
  const auto left = std::chrono::ceil<Milliseconds>(line.asked + patience_ - Clock::now());
  if (line.awaits_answer && sys::wait_readable(line.channel.fd(), std::max(left, Milliseconds(0)))) {
    line.awaits_answer = false;
    auto answer = line.channel.receive();
    auto* heard = answer ? answer->as<ipc::Standing>() : nullptr;
    if (heard == nullptr) throw sys::Error("it is ending");
    line.latest = std::move(*heard);
  }
  const auto& standing = line.latest;
  if (!standing || (line.awaits_answer && Clock::now() - line.asked > longest_delay)) return;
  using enum ipc::Standing::Work;
  live.trouble = LiveState::Trouble::none;
  live.requests = standing->requests;
  live.turn_marks = standing->turn_marks;
  live.is_in_dialog = standing->work == in_dialog;
  const bool waits = live.is_in_dialog || !std::ranges::all_of(live.requests, &plan::Request::is_offer);
  live.is_known = waits || standing->work != unknown;
  if (standing->work == working) live.state = LiveState::State::working;
  if (waits) live.state = LiveState::State::waiting;
} catch (const sys::Error&) {
  line = {};  // It has ended, or is of another release.
}

StateSurvey::Sample StateSurvey::take_sample() {
  Sample sample{.time = Clock::now()};
  for (auto& process : sys::list_processes()) {
    const pid_t parent = process.parent;
    sample.by_parent.emplace(parent, std::move(process));
  }
  return sample;
}

std::vector<LiveState> StateSurvey::survey(const supervisor::Registry& registry,
                                           std::vector<supervisor::Record> records) {
  constexpr Milliseconds shortest_look{150};
  constexpr std::chrono::seconds longest_look{3};
  std::vector<LiveState> states = ask(registry, std::move(records));
  const auto needs_look = [](const LiveState& live) { return !live.is_known && !live.record.processes.empty(); };
  if (std::ranges::none_of(states, needs_look)) return states;
  if (Clock::now() - sample_.time > longest_look) sample_ = take_sample();
  std::this_thread::sleep_until(sample_.time + shortest_look);
  const Sample before = std::exchange(sample_, take_sample());
  for (auto& live : states) {
    if (!needs_look(live)) continue;
    const pid_t init = live.record.processes[0].pid;
    if (is_at_work(processor_use_below(init, before.by_parent), processor_use_below(init, sample_.by_parent),
                   sample_.time - before.time))
      live.state = LiveState::State::working;
  }
  return states;
}

}  // namespace hutch::cli
