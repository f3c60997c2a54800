#include "planner/process/environment.h"

#include <algorithm>

#include "planner/programs/toolchains.h"
#include "settings/values.h"
#include "sys/error.h"
#include "sys/glob.h"

namespace hutch::planner {
namespace {

void set(Variables& environment, plan::Variable variable) {
  std::erase_if(environment, [&](const auto& other) { return other.name == variable.name; });
  environment.push_back(std::move(variable));
}

bool has(const Variables& environment, const std::string& name) {
  return std::ranges::count(environment, name, &plan::Variable::name) > 0;
}

void note_if_outside(const plan::Variable& variable, const Site& site, const Layout& layout,
                     const std::vector<plan::Import>& imports, Notes& notes) {
  if (!variable.value.starts_with('/') ||
      sys::is_one_of(variable.name, {"PATH", "HOME", "SHELL", "PWD", "OLDPWD", "_"}))
    return;
  for (const auto& spelled : sys::split(variable.value, ':')) {
    const Resolved named = spelled.starts_with('/') ? site.files.resolve(spelled) : Resolved{.error = ENOENT};
    const auto brings_it = [&](const plan::Import& import) { return Path(spelled).is_within(import.target); };
    if (!named.exists() || layout.reaches(named) || layout.store_of(named.path) ||
        !layout.mounts_within(named.path).empty() || conceals(layout.cover(named.path)) ||
        std::ranges::any_of(imports, brings_it)) {
      continue;
    }

    const bool is_temporary = sys::is_one_of(variable.name, {"TMPDIR", "XDG_RUNTIME_DIR"});
    const char* flag = S_ISSOCK(named.mode) ? "--socket" : is_temporary ? "--state" : "--ro";
    notes.warnings.push_back(
        sys::format("{} names {}, which is not inside; to grant it: {} {}", variable.name, site.caller.shown(spelled),
                    flag, site.caller.pasted(site.planted_link(named) != nullptr ? named.path : Path(spelled))));
  }
}

// An editor that isn't there would make `git commit` fail, where with none it falls back.
void pass_if_inside(const char* name, Variables& environment, const Policy& policy, const Site& site,
                    const Layout& layout, Notes& notes) {
  const auto value = site.caller.environment.get(name);
  const Strings words = sys::split(value.value_or(""), ' ');
  if (words.empty() || has(environment, name)) return;
  const Strings directories = site.caller.environment.search_path();
  const auto found = words[0].starts_with('/') ? words[0] : find_on_path(site.files, directories, words[0]);
  const Origin origin = Origin::profile(policy.base);
  if (!found || !site.files.exists(*found) || layout.reaches(site.files.resolve(*found))) {
    environment.push_back({.name = name, .value = std::string(*value), .passed = true, .origin = origin});
  } else {
    notes.skipped.push_back({name, "its program is not inside; add --program " + sys::shell_word(words[0]), origin});
    notes.hints.push_back(sys::format("{} was not passed, since its program is not inside; to grant it: --program {}",
                                      name, sys::shell_word(words[0])));
  }
}

// Of one URL, or of a list as Go, pip and uv write them.
std::string without_registry_secrets(const std::string& value) {
  const std::string list = settings::without_url_logins(value);
  std::string shown;
  for (size_t at = 0; at < list.size();) {
    const size_t end = std::min(list.find_first_of(" \t\n,|", at), list.size());
    shown += settings::harmless_option("", list.substr(at, end - at)) + list.substr(end, 1);
    at = end + 1;
  }
  return shown;
}

// The add-ons pass a registry's URL for its host.
plan::Variable passed_variable(const std::string& name, std::string_view value, const Origin& origin, Notes& notes) {
  std::string shown(value);
  const bool may_have_login = shown.find("://") != std::string::npos || shown.find('@') != std::string::npos;
  const bool is_registry =
      (may_have_login && is_toolchain_variable(name, origin)) || sys::lowercase(name).ends_with("_registry");
  if (is_registry && !origin.is_option()) shown = without_registry_secrets(shown);
  if (shown != value)
    notes.warnings.push_back(sys::format("the login in {0} stays outside; to pass it: --env {0}", name));
  return {name, shown, true, origin};
}

// A profile yields to a flag, and a toolchain's add-on to any other profile too.
bool yields(const std::string& name, const Origin& origin, const Policy& policy) {
  return !origin.is_option() && std::ranges::any_of(policy.process.passed, [&](const auto& other) {
    return sys::matches_glob(other.value, name) &&
           (other.origin.is_option() || (is_toolchain(origin) && !is_toolchain(other.origin)));
  });
}

void set_given_values(Variables& environment, const Policy& policy, const Path& home) {
  for (const auto& [variable, origin] : policy.process.set) {
    const auto& [name, value] = variable;
    const bool in_home = !origin.is_flag() && value.starts_with("~/");
    set(environment, {name, in_home ? home.text() + value.substr(1) : value, false, origin});
  }
}

}  // namespace

Variables plan_environment(const Policy& policy, const Site& site, const Path& home, const Variables& provided,
                           const Strings& withheld, Notes& notes) {
  Variables environment;
  const auto pass = [&](const std::string& pattern, const Origin& origin) {
    const auto matches = site.caller.environment.matching(pattern);
    for (const auto& [name, value] : matches) {
      if (!sys::contains(withheld, name) && !yields(name, origin, policy))
        set(environment, passed_variable(name, value, origin, notes));
    }
    return !matches.empty();
  };
  const Origin base = Origin::profile(policy.base);
  set(environment, {"PATH", "/usr/local/bin:/usr/bin:/bin", false, base});
  set(environment, {"USER", policy.user_inside(site.caller), false, base});
  // fakeroot tries the real call first, and gives up at the EINVAL that an unmapped id gets.
  set(environment, {"FAKEROOTDONTTRYCHOWN", "1", false, base});
  if (policy.is_guest) {
    set(environment, {"LANG", "C.UTF-8", false, base});
    if (!policy.files.program_names.empty()) pass("PATH", base);
  } else {
    for (const char* name : {"PATH", "USER", "SHELL", "TERM", "COLORTERM", "NO_COLOR", "LANG", "LC_*", "TZ"})
      pass(name, base);
  }
  set(environment, {"HOME", site.home == home && !policy.is_guest ? site.caller.home : home, false, base});
  for (const auto& [pattern, origin] : policy.process.passed) {
    if (origin.is_flag() && sys::contains(withheld, pattern)) {
      throw sys::Error(sys::format("cannot pass {0}: it holds a relay's secret, which must stay outside; drop {1} {0}",
                                   pattern, origin.text));
    }
    const auto provider = std::ranges::find(provided, pattern, &plan::Variable::name);
    if (!pass(pattern, origin)) {
      if (origin.is_flag()) notes.no_effect(origin, pattern, "it is not set; export it, or write NAME=VALUE");
    } else if (provider != provided.end() && !provider->passed) {
      notes.no_effect(origin, pattern, provider->origin.text + " sets it; to set it yourself, write NAME=VALUE");
    }
  }
  for (const auto& variable : provided) set(environment, variable);
  set_given_values(environment, policy, home);
  return environment;
}

Variables complete_environment(Variables environment, const Strings& patterns, const Policy& policy, const Site& site,
                               const Layout& layout, const std::vector<plan::Import>& imports, Notes& notes) {
  for (const auto& variable : environment) {
    if (variable.passed) note_if_outside(variable, site, layout, imports, notes);
  }
  for (const auto& pattern : patterns) {
    for (const auto& [name, value] : site.caller.environment.matching(pattern)) {
      if (!has(environment, name))
        environment.push_back({name, std::string(value), true, Origin::hutch("a version manager")});
    }
  }
  if (policy.is_guest) return environment;
  for (const char* name : {"EDITOR", "VISUAL", "PAGER"}) pass_if_inside(name, environment, policy, site, layout, notes);
  return environment;
}

}  // namespace hutch::planner
