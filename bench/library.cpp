// exec through the library beside posix_spawn, and what many sandboxes and many execs cost.

#include <hutch/hutch.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <filesystem>
#include <fstream>

namespace {

double milliseconds(const auto& action) {
  const auto began = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - began).count();
}

double median(std::vector<double> samples) {
  std::ranges::sort(samples);
  return samples.at(samples.size() / 2);
}

void spawn_true() {
  std::string program = "/bin/true";
  const std::array<char*, 2> arguments{program.data(), nullptr};
  pid_t pid = 0;
  if (::posix_spawn(&pid, program.c_str(), nullptr, nullptr, arguments.data(), environ) != 0)
    throw hutch::Error("cannot spawn");
  ::waitpid(pid, nullptr, 0);
}

void exec_true(const hutch::Sandbox& sandbox) {
  if (sandbox.exec({.arguments = {"/bin/true"}}).wait().code != 0) throw hutch::Error("the command failed");
}

// Of this process, the supervisor and init together.
std::pair<long, long> descriptors_and_kilobytes() {
  std::pair<long, long> total;
  for (std::string pid = std::to_string(::getpid()); !pid.empty();) {
    std::ifstream status("/proc/" + pid + "/status");
    std::error_code hidden;  // Init's can't be listed, so the size of its table stands in.
    const long open = std::distance(std::filesystem::directory_iterator("/proc/" + pid + "/fd", hidden), {});
    for (std::string line; std::getline(status, line);) {
      if (line.starts_with("FDSize:")) total.first += hidden ? std::stol(line.substr(7)) : open;
      if (line.starts_with("RssAnon:")) total.second += std::stol(line.substr(8));
    }
    std::ifstream children("/proc/" + pid + "/task/" + pid + "/children");
    pid.clear();
    children >> pid;
  }
  return total;
}

void one_sandbox() {
  const hutch::Sandbox sandbox = hutch::Host().create({});
  std::vector<double> ours;
  std::vector<double> plain;
  for (int i = 0; i < 2000; ++i) {
    ours.push_back(milliseconds([&] { exec_true(sandbox); }));
    plain.push_back(milliseconds(spawn_true));
  }
  std::printf("exec of true: %.2f ms; posix_spawn %.2f ms; ours/peer %.2f\n", median(ours), median(plain),
              median(ours) / median(plain));
  const auto before = descriptors_and_kilobytes();
  for (int i = 0; i < 10'000; ++i) exec_true(sandbox);
  const auto after = descriptors_and_kilobytes();
  std::printf("10,000 execs: descriptors %ld to %ld, memory %ld to %ld kB\n", before.first, after.first, before.second,
              after.second);
}

void many_sandboxes() {
  std::vector<hutch::Sandbox> all;
  const double created = milliseconds([&] {
    while (all.size() < 1000) all.push_back(hutch::Host().create({}));
  });
  for (const auto& sandbox : all) exec_true(sandbox);
  const long verified =
      std::ranges::count_if(all, [](hutch::Sandbox& sandbox) { return sandbox.stop().teardown_verified; });
  std::printf("1,000 live sandboxes: created in %.1f s, each ran a command, %ld teardowns verified\n", created / 1000,
              verified);
}

}  // namespace

int main() try {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = 4096;
  ::setrlimit(RLIMIT_NOFILE, &limit);
  one_sandbox();
  many_sandboxes();
} catch (const std::exception& error) {
  std::puts(error.what());
  return 1;
}
