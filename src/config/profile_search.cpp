#include <algorithm>

#include "config/profile.h"
#include "plan/names.h"
#include "sys/error.h"
#include "sys/files.h"
#include "sys/path.h"

namespace hutch::config {

Strings built_in_agents() {
  Strings names;
  for (const auto& built_in : built_in_profiles()) {
    if (!parse_profile({.text = std::string(built_in.text)}).command.empty()) names.emplace_back(built_in.name);
  }
  return names;
}

Strings profile_names(const Caller& caller) {
  Strings names;
  for (const auto& profile : built_in_profiles()) names.emplace_back(profile.name);
  for (const auto& entry : sys::list_directory(caller.profile_directory)) {
    const std::string name = entry.name.substr(0, entry.name.rfind('.'));
    if (entry.name.ends_with(".toml") && !sys::contains(names, name)) names.push_back(name);
  }
  std::ranges::sort(names);
  return names;
}

ProfileText find_profile(const std::string& reference, const Caller& caller, const sys::Path& asking_file) {
  if (reference.find('/') != std::string::npos || reference.ends_with(".toml")) {
    const sys::Path directory = asking_file.empty() ? caller.directory : asking_file.parent();
    const sys::Path file =
        reference.starts_with("~/") ? caller.home / ("." + reference.substr(1)) : directory / reference;
    return {.name = caller.shown(file), .file = file, .text = sys::read_file(file)};
  }
  plan::check_name(reference, "profile name");
  const sys::Path file = caller.profile_directory / (reference + ".toml");
  const auto built_ins = built_in_profiles();
  const auto built_in = std::ranges::find(built_ins, reference, &BuiltInProfile::name);
  if (sys::try_lstat(file) && (file != asking_file || built_in == built_ins.end())) {
    return {.name = reference, .file = file, .text = sys::read_file(file)};
  }
  if (built_in != built_ins.end()) return {.name = reference, .text = std::string(built_in->text)};
  throw sys::Error(sys::format("no profile is named '{}'; the nearest is '{}', and `hutch profiles` lists them all",
                               reference, sys::nearest(reference, profile_names(caller))));
}

}  // namespace hutch::config
