// Properties of the planner, over seeded random flags and a made-up host.
#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "made_up_host.h"
#include "plan/json.h"
#include "sys/error.h"

namespace hutch::planner {
namespace {

using config::Key;
using config::Setting;
using Flags = std::vector<Setting>;
using plan::MountStep;
using sys::Path;

constexpr unsigned seeds = 600;
constexpr auto places = std::to_array<std::string_view>(
    {"project/src", "project/src/deep", "project/src/deep/file", "project/.env", "project/.git", "project/.vscode",
     "data", "data/inner", "data/inner/file", "data/key", ".cache/tool", ".cache/tool/config", "tools/bin/tool"});

class Planner : public testing::Test {
 protected:
  Planner() {
    for (const char* file :
         {"project/src/deep/file", "project/.env", "project/.git/config", "project/.git/hooks/sample",
          "project/.vscode/tasks.json", "data/inner/file", "data/key", ".cache/tool/config", "tools/bin/tool"}) {
      host.add_file(home / file, "", 0755);
    }
    host.add_link("/home/alias", "user");
    host.set_variable("SET=1");
  }

  size_t pick(size_t count) { return random() % count; }
  std::string pick(const Strings& choices) { return choices[pick(choices.size())]; }

  Flags random_flags(unsigned seed) {
    random.seed(seed);
    Flags flags{Setting::flag(Key::name, "n"),
                Setting::flag(Key::profile, pick({"workspace", "workspace", "governed", "maintenance", "strict"}))};
    for (size_t count = 1 + pick(7); count > 0; --count) {
      constexpr std::array path_keys{Key::ro,      Key::ro,   Key::rw,     Key::rw,     Key::state,    Key::hide,
                                     Key::protect, Key::hold, Key::import, Key::unhide, Key::unprotect};
      const std::array others{Setting::flag(Key::allow, pick({"a.example", "*.b.example", "c.example:8080"})),
                              Setting::flag(Key::deny, pick({"*", "a.example", "x.b.example", "*:8080"})),
                              Setting::flag(Key::host_port, pick({"8080", "5432"})),
                              Setting::flag(Key::publish, "3000"),
                              Setting::flag(Key::allow_address, "10.0.0.0/8"),
                              Setting::flag(Key::env_pass, pick({"SET", "UNSET", "NEW=1"})),
                              Setting::flag(Key::program, home / "tools/bin/tool"),
                              Setting::flag(Key::draft, "true"),
                              Setting::flag(Key::nested, "true"),
                              Setting::flag(Key::undo, "true"),
                              Setting::flag(Key::git_push, pick({"agent/*", "fix"})),
                              Setting::flag(Key::packages, "true"),
                              Setting::flag(Key::packages_before, "1970-01-02"),
                              Setting::flag(Key::timeout, "90s"),
                              Setting::flag(Key::pids, "50")};
      flags.push_back(pick(3) == 0
                          ? others.at(pick(others.size()))
                          : Setting::flag(path_keys.at(pick(path_keys.size())), home / places.at(pick(places.size()))));
    }
    return flags;
  }

  std::string respelled(const Setting& flag) {
    const std::string& value = flag.value;
    if (flag.key == Key::allow || flag.key == Key::deny) return value == "a.example" ? "A.Example." : " " + value;
    if (!value.starts_with('/')) return flag.key == Key::timeout ? "1.5m" : value;
    const std::string below = sys::relative_path(value, home);
    const std::string relative = below.starts_with("project/") ? below.substr(8) : "../" + below;
    return pick({"~/" + below, relative, "./" + relative, "/home//user/./" + below, "src/../" + relative}) +
           (flag.key == Key::program ? "" : pick({"", "/", "/."}));
  }

  // Calls `check` on each seed's flags that are not refused.
  void for_each_plan(const std::function<void(const Flags&, const plan::Plan&)>& check) {
    unsigned planned = 0;
    for (unsigned seed = 0; seed < seeds && !HasFailure(); ++seed) {
      const Flags flags = random_flags(seed);
      const auto plan = try_plan(flags);
      std::string words;
      for (const auto& flag : flags) words += sys::format(" {} {}", flag.origin.text, flag.value);
      SCOPED_TRACE(sys::format("seed {}:{}", seed, words));
      if (plan) check(flags, *plan);
      planned += plan ? 1 : 0;
    }
    EXPECT_TRUE(HasFailure() || planned > seeds * 2 / 3) << planned;
  }

  [[nodiscard]] std::optional<plan::Plan> try_plan(const Flags& flags) const try {
    return host.plan(flags);
  } catch (const sys::Error&) {
    return std::nullopt;
  }

  // The mount that the kernel will use: the last one that holds the path.
  static const MountStep& holder(const plan::Plan& plan, const Path& path) {
    // NOLINTNEXTLINE(modernize-use-ranges): clang fails on the views of libstdc++ 12.
    return *std::find_if(plan.view.steps.rbegin(), plan.view.steps.rend(), [&](const MountStep& step) {
      return path.is_within(step.target) && step.purpose != plan::Purpose::pin && step.purpose != plan::Purpose::link &&
             step.purpose != plan::Purpose::generated;
    });
  }

  static bool is_in_plan(const Setting& flag, const plan::Plan& plan);

  const Path home{"/home/user"};
  MadeUpHost host;
  std::mt19937 random{0};  // NOLINT(cert-msc32-c,cert-msc51-cpp): each case is seeded, so that it can be repeated.
};

TEST_F(Planner, TheOrderAndSpellingOfFlagsChangeNothing) {
  for_each_plan([&](Flags flags, const plan::Plan& plan) {
    std::ranges::shuffle(flags, random);
    for (auto& flag : flags) flag.value = respelled(flag);
    flags.push_back(flags[pick(flags.size())]);
    EXPECT_EQ(to_json(host.plan(flags)), to_json(plan));
  });
}

TEST_F(Planner, ARefusalDoesNotDependOnTheOrderEither) {
  for (unsigned seed = 0; seed < seeds; ++seed) {
    Flags flags = random_flags(seed);
    const bool planned = try_plan(flags).has_value();
    std::ranges::reverse(flags);
    EXPECT_EQ(try_plan(flags).has_value(), planned) << seed;
  }
}

TEST_F(Planner, HideAndProtectBeatEveryGrant) {
  for_each_plan([&](const Flags& flags, const plan::Plan& plan) {
    for (const auto& flag : flags) {
      for (const auto& place : flag.key == Key::hide || flag.key == Key::protect
                                   ? std::span<const std::string_view>(places)
                                   : std::span<const std::string_view>()) {
        const Path path = home / place;
        if (!path.is_within(Path(flag.value))) continue;
        const MountStep& step = holder(plan, path);
        const bool has_nothing = step.kind == MountStep::Kind::hide || step.kind == MountStep::Kind::tmpfs;
        EXPECT_TRUE(has_nothing || (flag.key == Key::protect && step.read_only)) << path.text();
        for (const auto& import : plan.imports) {
          EXPECT_TRUE(flag.key == Key::hide ? std::ranges::count(import.files, path, &plan::ImportedFile::target) == 0
                                            : import.is_mounted || import.target != path)
              << path.text();
        }
      }
    }
  });
}

TEST_F(Planner, DenyBeatsEveryGrant) {
  for_each_plan([&](const Flags& flags, const plan::Plan& plan) {
    for (const auto& flag : flags) {
      if (flag.key != Key::deny) continue;
      const auto rule = rules::HostRule::parse(flag.value).value();
      for (const char* name : {"a.example", "x.b.example", "c.example"}) {
        for (const uint16_t port : {443, 8080})
          EXPECT_TRUE(!rule.denies(name, port) || plan.network.rules.check_host(name, port));
      }
      for (const auto& listener : plan.network.listeners) {
        EXPECT_FALSE((listener.role == plan::Listener::Role::host_port || listener.on_host()) &&
                     rule.denies("localhost", listener.port));
      }
    }
  });
}

bool Planner::is_in_plan(const Setting& flag, const plan::Plan& plan) {
  const auto has_port = [&](const auto& listener) { return std::to_string(listener.port) == flag.value; };
  const auto has_rule = [&](const auto& rule) { return rule.text() == flag.value; };
  const Path path(flag.value);
  const auto shows_host = [&] {
    return holder(plan, path).source == holder(plan, path).target ||
           holder(plan, path).kind == MountStep::Kind::overlay || holder(plan, path).kind == MountStep::Kind::rebind;
  };
  // clang-format off
  switch (flag.key) {
    case Key::ro: return shows_host() && holder(plan, path).read_only;
    case Key::rw: return shows_host() && !holder(plan, path).read_only;
    case Key::program: return shows_host();
    case Key::state: return holder(plan, path).purpose == plan::Purpose::state && !holder(plan, path).read_only;
    case Key::hide: return holder(plan, path).kind == MountStep::Kind::hide;
    case Key::protect: return holder(plan, path).read_only || std::ranges::any_of(plan.view.steps, [&](const MountStep& step) { return step.read_only && step.target.is_within(path); });
    case Key::hold: return !shows_host() || holder(plan, path).read_only || holder(plan, path).kind == MountStep::Kind::overlay || std::ranges::any_of(plan.view.steps, [&](const MountStep& step) { return step.read_only && step.target.is_within(path); });
    case Key::unhide: return holder(plan, path).kind != MountStep::Kind::hide || holder(plan, path).origin.is_flag();
    case Key::unprotect: return sys::contains(plan.unguarded, flag.value);
    case Key::import: return std::ranges::any_of(plan.imports, [&](const auto& import) { return path.is_within(import.target); });
    case Key::allow: return std::ranges::any_of(plan.network.rules.allow, has_rule);
    case Key::deny: return std::ranges::any_of(plan.network.rules.deny, has_rule);
    case Key::allow_address: return std::ranges::any_of(plan.network.rules.addresses, has_rule);
    case Key::host_port: case Key::publish: return std::ranges::any_of(plan.network.listeners, has_port);
    case Key::env_pass: return std::ranges::count(plan.process.environment, flag.value.substr(0, flag.value.find('=')), &plan::Variable::name) == 1;
    case Key::draft: return plan.project_mode == plan::ProjectMode::draft;
    case Key::nested: return plan.process.filter == plan::SyscallFilter::nested;
    case Key::timeout: return plan.limits.timeout == std::chrono::seconds(90);
    case Key::pids: return plan.limits.pids == 50;
    case Key::undo: return plan.undo.is_on;
    case Key::git_push: return sys::contains(plan.network.lending.push_patterns, "refs/heads/" + flag.value);
    case Key::packages: return plan.network.packages.is_on;
    case Key::packages_before: return plan.network.packages.before == 86400;
    case Key::name: return plan.name == flag.value;
    default: return sys::contains(plan.profiles, flag.value);
  }
  // clang-format on
}

TEST_F(Planner, EveryFlagIsInThePlanOrRefusedOrNamedAsOverruled) {
  for_each_plan([&](const Flags& flags, const plan::Plan& plan) {
    for (const auto& flag : flags) {
      const auto names_it = [&](const plan::Skipped& skipped) {
        return skipped.origin == flag.origin &&
               (skipped.path == flag.value || "/home/user" + skipped.path.substr(1) == flag.value);
      };
      EXPECT_TRUE(is_in_plan(flag, plan) || std::ranges::any_of(plan.skipped, names_it))
          << flag.origin.text << " " << flag.value;
    }
  });
}

TEST_F(Planner, UnderADraftNothingInTheProjectIsWritableForReal) {
  for_each_plan([&](Flags flags, const plan::Plan&) {
    flags.push_back(Setting::flag(Key::draft, "true"));
    flags.push_back(Setting::flag(Key::rw, pick({"src", "src/deep/file", "/home/alias/project/src", "~/data"})));
    const auto plan = try_plan(flags);
    for (const auto& step : plan ? plan->view.steps : std::vector<MountStep>{}) {
      EXPECT_FALSE(step.kind == MountStep::Kind::bind && !step.read_only && step.source.is_within(plan->project))
          << step.target.text();
    }
  });
}

}  // namespace
}  // namespace hutch::planner
