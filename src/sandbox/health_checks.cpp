#include "sandbox/health_checks.h"

#include <algorithm>
#include <map>
#include <thread>

#include "sys/files.h"

namespace hutch::sandbox {
namespace {

constexpr Milliseconds between_looks{500};
constexpr std::chrono::seconds usual_interval{30};

sys::Output ask_podman(sys::Program podman, const Strings& words) {
  podman.arguments.insert(podman.arguments.end(), words.begin(), words.end());
  return sys::run_program(std::move(podman), std::chrono::hours(1));
}

// Nothing once the container has ended.
std::optional<std::chrono::nanoseconds> interval_of(const sys::Program& podman, const std::string& container) {
  const std::string form = R"({{.State.Status}} {{printf "%d" .Config.Healthcheck.Interval}})";
  const Strings words =
      sys::split(sys::trim(ask_podman(podman, {"container", "inspect", "--format", form, "--", container}).text), ' ');
  if (words.size() != 2 || !sys::is_one_of(words[0], {"running", "paused"})) return std::nullopt;
  const std::chrono::nanoseconds interval(sys::parse_number<int64_t>(words[1]).value_or(0));
  return interval.count() > 0 ? interval : usual_interval;
}

int check_until_ended(const sys::Program& podman, const std::string& container) {
  for (auto interval = interval_of(podman, container); interval;) {
    const bool is_healthy = ask_podman(podman, {"healthcheck", "run", "--", container}).wait_status == 0;
    std::this_thread::sleep_for(*interval);
    if (!is_healthy) interval = interval_of(podman, container);
  }
  return 0;
}

struct HealthChecker {
  sys::Child process;
  int64_t log_written = 0;  // When it began.
};

}  // namespace

void keep_checking_health(const sys::Program& podman, const sys::Path& run_root) {
  const sys::Path containers = run_root / "overlay-containers";
  std::map<std::string, HealthChecker> checkers;
  for (;; std::this_thread::sleep_for(between_looks)) {
    const auto present = sys::try_list_directory(containers);
    std::erase_if(checkers, [&](const auto& checker) { return !sys::has_entry(present, checker.first); });
    for (const auto& entry : present) {
      // podman writes it at each start of a container that has a check.
      const auto log = sys::try_lstat(containers / entry.name / "healthcheck.log");
      if (!log) continue;
      HealthChecker& checker = checkers[entry.name];
      if (checker.process && !checker.process.wait_for(Milliseconds(0))) continue;
      if (std::exchange(checker.log_written, sys::nanoseconds(log->st_ctim)) != sys::nanoseconds(log->st_ctim))
        checker.process = sys::fork_child([&] { return check_until_ended(podman, entry.name); });
    }
  }
}

}  // namespace hutch::sandbox
