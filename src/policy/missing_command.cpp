#include "policy/make_plan.h"
#include "sys/files.h"
#include "sys/path.h"

namespace hutch::policy {
namespace {

std::optional<std::string> profile_showing(const std::string& program, const protocol::Plan& plan,
                                           const Caller& caller) {
  std::optional<std::string> found;
  for (const auto& built_in : built_in_profiles()) {
    const Profile profile = parse_profile({.name = std::string(built_in.name), .text = std::string(built_in.text)});
    for (const auto& setting : profile.settings) {
      const bool shows = setting.key == "files.ro" && setting.value.starts_with("~/") &&
                         sys::is_within(program, caller.home + setting.value.substr(1));
      if (shows && !sys::contains(plan.profiles, profile.name)) found = profile.name;
    }
  }
  return found;
}

}  // namespace

std::optional<std::string> explain_missing_command(const std::string& command, const protocol::Plan& plan,
                                                   const Caller& caller) {
  const auto found = command.find('/') != std::string::npos
                         ? sys::normal_path(sys::join_path(plan.process.directory, command))
                         : sys::find_program(command, sys::get_env("PATH").value_or(""));
  if (!found || !sys::real_path(*found)) return std::nullopt;
  const auto profile = profile_showing(*found, plan, caller);
  return "on the host it is " + caller.shown(*found) +
         "; to show it inside: " + (profile ? "-p " + *profile : "--ro " + sys::shell_word(*found));
}

}  // namespace hutch::policy
