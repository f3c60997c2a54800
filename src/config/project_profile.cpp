#include "config/project_profile.h"

#include <algorithm>

#include "config/merge.h"
#include "config/policy.h"
#include "plan/state_paths.h"
#include "sys/error.h"
#include "sys/format.h"

namespace hutch::config {
namespace {

bool takes_path(const Setting& setting) {
  if (setting.key == Key::program) return setting.value.find('/') != std::string::npos;
  return option_for(setting.key).value_name == "PATH" || setting.key == Key::ssh_key;
}

// `..` at the start would lead elsewhere from another worktree.
std::string absolute_path(const PathSpec& spec, const sys::Path& project, const Caller& caller) {
  using Anchor = PathSpec::Anchor;
  if (spec.anchor == Anchor::variable) return spec.text();
  sys::Path start = spec.anchor == Anchor::home ? caller.home : spec.anchor == Anchor::root ? sys::Path("/") : project;
  std::string rest = spec.rest;
  while (spec.anchor == Anchor::project && (rest + "/").starts_with("../")) {
    start = start.parent();
    rest.erase(0, 3);
  }
  return rest.empty() ? start.text() : sys::join_path(start, rest);
}

std::string saved_path(const Setting& flag, const sys::Path& project, const Caller& caller) {
  const PathSpec spec = PathSpec::parse(flag, flag.value);
  if (spec.anchor != PathSpec::Anchor::project || spec.rest.empty() || (spec.rest + "/").starts_with("../"))
    return caller.shown(absolute_path(spec, project, caller));
  const bool would_be_misread = spec.rest.starts_with('~') || spec.rest.starts_with('$') || flag.key == Key::program;
  return would_be_misread ? "./" + spec.rest : spec.rest;
}

std::string one_spelling(const Setting& setting, const sys::Path& project, const Caller& caller) {
  if (takes_path(setting)) return absolute_path(PathSpec::parse(setting, setting.value), project, caller);
  const auto grant = grant_of(setting);
  return grant ? spelled_out(*grant, project, caller).value : setting.value;
}

}  // namespace

sys::Path project_profile_path(const Caller& caller, const sys::Path& project) {
  // A project's name starts with a plus.
  return caller.profile_directory / "projects" / ((project.empty() ? "all" : plan::encode_as_path(project)) + ".toml");
}

bool is_saved_profile(const Caller& caller, const sys::Path& file) {
  return !file.empty() && file.is_within(caller.profile_directory / "projects");
}

Setting as_saved(const Setting& flag, const sys::Path& project, const Caller& caller) {
  Setting saved = flag;
  if (flag.key == Key::profile) {
    const bool is_file = flag.value.find('/') != std::string::npos || flag.value.ends_with(".toml");
    if (is_file && !flag.value.starts_with("~/")) saved.value = caller.shown(caller.directory / flag.value);
    return saved;
  }
  // Some flags are shorthand for another key.
  for (auto& merged : merge_settings({flag}, caller).settings) {
    if (merged.origin == flag.origin) saved = std::move(merged);
  }
  if (option_for(saved.key).profile_key.empty())
    throw sys::Error(sys::format("{} is for one run, and can't be saved; leave it out", flag.origin.text));
  if (takes_path(saved)) {
    saved.value = saved_path(saved, project, caller);
  } else if (saved.key == Key::net_log && !saved.value.starts_with('~')) {
    saved.value = caller.shown(sys::join_path(caller.directory, saved.value));
  } else {
    saved.value = one_spelling(saved, project, caller);
  }
  return saved;
}

bool is_same_setting(const Setting& one, const Setting& other, const sys::Path& project, const Caller& caller) try {
  const auto variable_of = [](const Setting& setting) {
    return setting.key == Key::env_pass ? setting.value : setting.key == Key::env_set ? setting.entry : "";
  };
  if (one.server != other.server) return false;
  if (!variable_of(one).empty()) return variable_of(one) == variable_of(other);
  return one.key == other.key && one_spelling(one, project, caller) == one_spelling(other, project, caller);
} catch (const sys::Error&) {
  return false;  // A bad value, which only a person can have written.
}

std::string option_text(const Setting& saved) {
  if (!saved.server.empty()) {
    const std::string own = option_text({saved.key, saved.value, saved.origin, saved.entry});
    return own.empty() ? "" : sys::format("--mcp {} {}", saved.server, own);
  }
  const Option& option = option_for(saved.key);
  if (saved.key == Key::env_set) return "--env " + sys::shell_word(saved.entry);
  if (option.flag.empty()) return "";
  if (option.type != Option::Type::boolean) return sys::format("--{} {}", option.flag, sys::shell_word(saved.value));
  if (saved.value == "true") return sys::format("--{}", option.flag);
  return saved.key == Key::ask || saved.key == Key::undo ? sys::format("--no-{}", option.flag) : "";
}

bool is_project_path(const Setting& saved) {
  return takes_path(saved) && PathSpec::parse(saved, saved.value).anchor == PathSpec::Anchor::project;
}

}  // namespace hutch::config
