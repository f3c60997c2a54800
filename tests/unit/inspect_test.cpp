#include <gtest/gtest.h>

#include "inspect/launch_time.h"
#include "inspect/search.h"
#include "supervisor/launch/diagnosis.h"

namespace hutch::inspect {
namespace {

constexpr const char* bare_table = "1 1 8:1 / / rw - ext4 /dev/a rw\n";

std::string leaky_table(int count) {
  std::string table = bare_table;
  for (int i = 2; i < count + 2; ++i) {
    table += std::to_string(i) + " 1 8:1 /x /mnt/wsl/bind\\040mounts/" + std::to_string(i) +
             " rw shared:1 - ext4 /dev/a rw\n";
  }
  return table;
}

LaunchVerdict judge(std::vector<std::optional<double>> times, int mounts) {
  size_t calls = 0;
  LaunchVerdict verdict = judge_launch([&] { return times.at(calls++); }, 1000, leaky_table(mounts));
  EXPECT_EQ(calls, 3U);
  return verdict;
}

TEST(LaunchTime, TheFastestOfThreeDecidesAndTheCountNever) {
  EXPECT_TRUE(judge({4000, 999, std::nullopt}, 9000).ok);
  EXPECT_FALSE(judge({1000, 1000, 1000}, 0).ok);
  EXPECT_FALSE(judge({std::nullopt, std::nullopt, std::nullopt}, 0).ok);
}

TEST(LaunchTime, ASlowLaunchIsExplained) {
  const LaunchVerdict verdict = judge({3000, 1200, 1500}, 9000);
  EXPECT_EQ(verdict.problem, "hutch " HUTCH_VERSION
                             " took 1200 ms to launch, and the limit is 1000 ms; this host has 9001 mounts, 9000 of "
                             "them under /mnt/wsl/bind mounts");
}

TEST(MountTables, FollowStacksAndTellRootsApart) {
  const MountTable host(bare_table);
  const auto with = [](const std::string& more) { return MountTable(bare_table + more); };
  EXPECT_EQ(with("2 1 8:1 /var /var rw - ext4 /dev/a rw\n").locate("/var/lib"), host.locate("/var/lib"));
  EXPECT_NE(with("2 1 8:1 /other /var rw - ext4 /dev/a rw\n").locate("/var/lib"), host.locate("/var/lib"));
  EXPECT_EQ(with("2 1 0:5 / /var/lib rw - tmpfs t rw\n3 1 0:6 / /var rw - ramfs r rw\n").locate("/var/lib").type,
            "ramfs");
}

TEST(Audit, ABaselineThatSkippedAnInheritedPathIsBlind) {
  Baseline baseline{.mountinfo = bare_table, .boundaries = {"/", "/var"}, .roots = {"/"}};
  EXPECT_EQ(search_inside(baseline, MountTable(bare_table)).blind, Strings{"/var"});
  baseline.roots.emplace_back("/var");
  EXPECT_EQ(search_inside(baseline, MountTable(bare_table)).blind, Strings{});
}

TEST(Diagnosis, NamesTheRemedyForEachKindOfHost) {
  const auto remedy = [](const std::string& file, const std::string& content) {
    const auto read = [&](const std::string& path) { return path.ends_with(file) ? content : ""; };
    return supervisor::diagnose(sys::Error("any words", EPERM, sys::Fault::namespaces), read).value().remedy;
  };
  EXPECT_NE(remedy("apparmor_restrict_unprivileged_userns", "1\n").find("share/hutch/apparmor"), std::string::npos);
  EXPECT_NE(remedy("unprivileged_userns_clone", "0\n").find("unprivileged_userns_clone=1"), std::string::npos);
  EXPECT_NE(remedy("max_user_namespaces", "0\n").find("user.max_user_namespaces="), std::string::npos);
  EXPECT_NE(remedy("status", "Seccomp:\t2\n").find("seccomp=unconfined"), std::string::npos);
  EXPECT_NE(remedy("osrelease", "4.4.0-19041-Microsoft\n").find("wsl --set-version"), std::string::npos);
}

}  // namespace
}  // namespace hutch::inspect
