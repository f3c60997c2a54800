#include "inspect/launch_time.h"

#include <algorithm>
#include <cmath>

#include "inspect/mount_table.h"
#include "sys/error.h"
#include "sys/files.h"
#include "sys/process.h"

namespace hutch::inspect {
namespace {

std::optional<double> time_program(const Strings& arguments) {
  const Milliseconds deadline(static_cast<long>(launch_deadline_ms));
  Strings environment = sys::whole_environment();
  std::erase_if(environment, [](const auto& entry) { return entry.starts_with("HUTCH_EXEC_"); });
  const sys::Pipe errors = sys::make_pipe();
  const auto start = Clock::now();
  const auto status = sys::spawn({.arguments = arguments,
                                  .environment = environment,
                                  .descriptors = {-1, -1, errors.write.get()},
                                  .directory = "/"})
                          .wait_for(deadline);
  if (!status) return std::nullopt;
  if (*status == 0)
    return std::round(std::chrono::duration<double, std::milli>(Clock::now() - start).count() * 10) / 10;
  std::string message(4096, '\0');
  sys::set_nonblocking(errors.read.get());
  message.resize(std::max<ssize_t>(sys::attempt(::read, errors.read.get(), message.data(), message.size()), 0));
  throw sys::Error(message.empty() ? arguments[0] + " failed" : std::string(sys::trim(message)));
}

}  // namespace

LaunchVerdict judge_launch(const LaunchTimer& timer, double max_setup_ms, std::string_view mountinfo) {
  const MountTable table(mountinfo);
  LaunchVerdict verdict{.setup_ms = launch_deadline_ms, .mounts = table.size()};
  std::tie(verdict.dominant_prefix, verdict.dominant_count) = table.dominant_prefix();
  std::optional<double> fastest;
  try {
    for (int attempt = 0; attempt < 3; ++attempt) {
      if (const auto time = timer()) fastest = std::min(*time, fastest.value_or(*time));
    }
  } catch (const sys::Error& error) {
    verdict.setup_ms = 0;
    verdict.problem = std::string("a launch failed: ") + error.what();
    return verdict;
  }
  verdict.setup_ms = fastest.value_or(launch_deadline_ms);
  verdict.ok = fastest && *fastest < max_setup_ms;
  if (verdict.ok) return verdict;
  verdict.problem = sys::format("{}{}{} ms to launch, and the limit is {} ms; this host has {}, {} of them under {}",
                                "hutch " HUTCH_VERSION " took ", fastest ? "" : "over ", std::lround(verdict.setup_ms),
                                std::lround(max_setup_ms), sys::counted(verdict.mounts, "mount"),
                                verdict.dominant_count, verdict.dominant_prefix);
  verdict.remedies = {
      "if Docker Desktop on WSL 2 has leaked bind mounts, restart it, or run `wsl --shutdown`",
      sys::format("otherwise find what keeps mounting under {} and restart that, or raise --max-setup-ms",
                  verdict.dominant_prefix)};
  return verdict;
}

std::optional<double> time_governed_launch() {
  const std::string path = "PATH=/usr/bin:/bin:" + sys::get_env("PATH").value_or("");
  return time_program(
      {sys::own_executable(), "run", "-p", "governed", "--project-mode", "none", "--env", path, "--", "true"});
}

std::optional<PeerTime> time_bubblewrap(double max_setup_ms) {
  const auto program = sys::find_program("bwrap", sys::get_env("PATH").value_or(""));
  if (!program) return std::nullopt;
  PeerTime peer{.version = std::string(
                    sys::trim(sys::run_program({.arguments = {*program, "--version"}}, std::chrono::seconds(5)).text))};
  try {
    peer.milliseconds = time_program({*program, "--unshare-all", "--die-with-parent", "--ro-bind", "/", "/", "--proc",
                                      "/proc", "--dev", "/dev", "true"});
    if (peer.milliseconds.value_or(max_setup_ms) >= max_setup_ms) {
      peer.advice =
          "that is slow: for the tools that call it, install bubblewrap 0.13, or put hutch-bwrap on their PATH as "
          "bwrap";
    }
  } catch (const sys::Error& error) {
    peer.advice = error.what();
  }
  return peer;
}

}  // namespace hutch::inspect
