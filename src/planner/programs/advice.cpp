#include "planner/programs/advice.h"

#include <algorithm>

#include "planner/files/base_view.h"
#include "planner/files/project.h"
#include "planner/make_plan.h"
#include "planner/programs/finder.h"
#include "sys/error.h"

namespace hutch::planner {
namespace {

using config::Key;
using config::Setting;
using Flags = std::vector<Setting>;

bool has_step(const Layout& layout, const MountStep& step, const sys::FileTree& files) {
  if (step.kind == MountStep::Kind::bind) return layout.shows_host(step.target);
  return step.kind != MountStep::Kind::symlink || layout.has_link(step.target) || !files.exists(step.target);
}

// The built-in profiles that name the program come first: they know its caches and variables too.
std::vector<Flags> candidates_for(const std::string& program, const std::string& found, const Steps& needed,
                                  const Layout& layout, const Facts& facts) {
  std::vector<Flags> candidates;
  for (const auto& built_in : config::built_in_profiles()) {
    const auto profile =
        config::parse_profile({.name = std::string(built_in.name), .text = std::string(built_in.text)});
    const auto names_it = [&](const Setting& setting) {
      const bool grants_it = setting.key == Key::ro && setting.value.starts_with("~/") &&
                             Path(found).is_within(facts.caller.home / setting.value.substr(2));
      return grants_it || (setting.key == Key::program && setting.value == program);
    };
    if (std::ranges::any_of(profile.settings, names_it))
      candidates.push_back({Setting::flag(Key::profile, profile.name)});
  }
  candidates.push_back({Setting::flag(Key::program, program)});
  // Through a link that a command could have made, only the user can vouch for each target.
  Flags each;
  Flags links;
  for (const auto& step : needed) {
    if (has_step(layout, step, facts.files)) continue;
    const MountStep& holder = layout.cover(step.target);
    if (holder.purpose == Purpose::hide) each.push_back(Setting::flag(Key::unhide, holder.target));
    (step.kind == MountStep::Kind::symlink ? links : each).push_back(Setting::flag(Key::ro, step.target));
  }
  candidates.push_back(each);
  each.push_back(Setting::flag(Key::ro, found));
  candidates.push_back(each);
  each.insert(each.end(), links.begin(), links.end());
  candidates.push_back(each);
  return candidates;
}

std::string pasted(const Flags& flags, const config::Caller& caller) {
  Strings words;
  for (const auto& flag : flags) {
    words.push_back(flag.key == Key::profile ? "-p" : flag.origin.text);
    words.push_back(flag.value.starts_with('/') ? caller.pasted(Path(flag.value)) : sys::shell_word(flag.value));
  }
  return sys::join(words, " ");
}

}  // namespace

std::optional<std::string> explain_missing_command(const std::string& command, const Flags& flags,
                                                   const plan::Plan& plan, const Facts& facts) {
  const bool is_path = command.find('/') != std::string::npos;
  const std::string program = is_path ? (plan.process.directory / command).text() : command;
  const auto found = is_path ? program : find_on_path(facts.files, facts.caller.environment.search_path(), command);
  if (!found || !facts.files.exists(*found)) return std::nullopt;

  if (plan.image) {
    return sys::format("the image lacks it; install it with --root, or bring the host's with --program {}",
                       sys::shell_word(command));
  }
  const Policy policy = config::make_policy(flags, facts.caller);
  const Site site = make_site(policy, facts, plan.project);
  const Layout base(plan_base_view(policy, facts).steps);
  ProgramFinder finder(site, base, false);
  const std::string fault = finder.add(program, Origin::hutch());
  std::string place = "on the host it is " + facts.caller.shown(*found);
  if (!fault.empty()) return sys::format("{}, but {}", place, fault);
  const auto has_all = [&](const Layout& layout) {
    return std::ranges::all_of(finder.steps,
                               [&](const MountStep& step) { return has_step(layout, step, facts.files); });
  };
  const Layout present(plan.view.steps);
  if (has_all(present)) return place;
  for (const auto& candidate : candidates_for(program, *found, finder.steps, present, facts)) {
    Flags widened = flags;
    widened.insert(widened.end(), candidate.begin(), candidate.end());
    try {
      if (!has_all(Layout(make_plan(config::make_policy(widened, facts.caller), facts).view.steps))) continue;
    } catch (const sys::Error&) {
      continue;  // It is refused beside the other flags.
    }
    const bool is_doubted = std::ranges::count(candidate, Key::ro, &Setting::key) > 0;
    return sys::format("{}{}; to show it inside: {}", place,
                       is_doubted ? ", by a way that a sandboxed command could have changed" : "",
                       pasted(candidate, facts.caller));
  }
  return place + ", and what it needs is hidden; `hutch plan` shows by what";
}

}  // namespace hutch::planner
