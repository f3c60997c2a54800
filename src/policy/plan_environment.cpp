#include <fnmatch.h>

#include "policy/planning.h"
#include "policy/quantities.h"
#include "sys/error.h"
#include "sys/files.h"

namespace hutch::policy {
namespace {

void check_variable_name(const Setting& setting, const std::string& name) {
  if (name.empty() || name.find_first_of("= ") != std::string::npos || !sys::is_plain_text(name)) {
    refuse_value({.key = "env", .value = name, .origin = setting.origin, .from_flag = setting.from_flag},
                 "a variable's name, without spaces, = or control characters");
  }
}

// Copies only what matches: init inherits this process's heap, and must not find secrets there.
void pass_matching(Planning& planning, const std::string& pattern, const std::string& origin) {
  const std::string_view stem = std::string_view(pattern).substr(0, pattern.find_first_of("*?["));
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view variable(*entry);
    const size_t equals = variable.find('=');
    if (!variable.starts_with(stem) || equals == std::string_view::npos) continue;
    const std::string name(variable.substr(0, equals));
    if (::fnmatch(pattern.c_str(), name.c_str(), 0) != 0 || sys::contains(planning.secret_variables, name)) continue;
    planning.set_variable(name, std::string(variable.substr(equals + 1)), origin, true);
  }
}

}  // namespace

void plan_environment(Planning& planning) {
  // What the network stages have set goes last, so that nothing passed from the host replaces it.
  const auto for_network = std::exchange(planning.plan.process.environment, {});
  const std::string base = "profile " + planning.plan.base;
  planning.set_variable("PATH", "/usr/local/bin:/usr/bin:/bin", base);
  planning.set_variable("USER", planning.caller.user, base);
  for (const char* name : {"PATH", "USER", "SHELL", "TERM", "COLORTERM", "LANG", "LC_*", "TZ"})
    pass_matching(planning, name, base);
  const bool home_moved = planning.resolver.resolve(planning.caller.home).path != planning.home;
  planning.set_variable("HOME", home_moved ? planning.home : planning.caller.home, base);

  for (const auto& setting : planning.policy.list("env.pass")) {
    check_variable_name(setting, setting.value);
    if (setting.from_flag && sys::contains(planning.secret_variables, setting.value)) {
      throw sys::Error("cannot pass " + setting.value + ": it holds a relay's secret, which must stay outside; drop " +
                       setting.origin + " " + setting.value);
    }
    pass_matching(planning, setting.value, setting.origin);
  }
  for (const auto& variable : for_network) planning.set_variable(variable.name, variable.value, variable.origin);
  for (const auto& setting : planning.policy.table("env.set")) {
    check_variable_name(setting, setting.key);
    const bool in_home = !setting.from_flag && setting.value.starts_with("~/");
    planning.set_variable(setting.key, in_home ? planning.home + setting.value.substr(1) : setting.value,
                          setting.origin);
  }
}

}  // namespace hutch::policy
