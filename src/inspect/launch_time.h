#pragma once

#include <functional>
#include <optional>

#include "sys/text.h"

namespace hutch::inspect {

constexpr double launch_deadline_ms = 5000;

// Milliseconds for one launch; nothing if it missed the deadline. Throws if the launch failed.
using LaunchTimer = std::function<std::optional<double>()>;

struct LaunchVerdict {
  bool ok = false;
  double setup_ms = 0;  // The deadline, if no launch met it.
  size_t mounts = 0;
  std::string dominant_prefix;
  size_t dominant_count = 0;
  std::string problem;
  Strings remedies;
};

// Takes the fastest of three launches. Time decides; the mount table only explains.
LaunchVerdict judge_launch(const LaunchTimer& timer, double max_setup_ms, std::string_view mountinfo);

std::optional<double> time_governed_launch();

struct PeerTime {
  std::string version;
  std::optional<double> milliseconds;
  std::string advice;
};

// Nothing if bubblewrap is not installed.
std::optional<PeerTime> time_bubblewrap(double max_setup_ms);

}  // namespace hutch::inspect
