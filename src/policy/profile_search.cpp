#include <algorithm>

#include "policy/profile.h"
#include "protocol/names.h"
#include "sys/error.h"
#include "sys/files.h"
#include "sys/path.h"

namespace hutch::policy {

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

ProfileText find_profile(const std::string& reference, const Caller& caller, const std::string& directory,
                         const std::string& asking_file) {
  if (reference.find('/') != std::string::npos || reference.ends_with(".toml")) {
    const std::string path = reference.starts_with("~/") ? caller.home + reference.substr(1) : reference;
    const std::string file = sys::normal_path(sys::join_path(directory, path));
    return {.name = caller.shown(file), .file = file, .text = sys::read_file(file)};
  }
  protocol::check_name(reference, "profile name");
  const std::string file = sys::join_path(caller.profile_directory, reference + ".toml");
  const auto built_ins = built_in_profiles();
  const auto built_in = std::ranges::find(built_ins, reference, &BuiltInProfile::name);
  if (sys::try_lstat(file) && (file != asking_file || built_in == built_ins.end())) {
    return {.name = reference, .file = file, .text = sys::read_file(file)};
  }
  if (built_in != built_ins.end()) return {.name = reference, .text = std::string(built_in->text)};
  throw sys::Error("no profile is named '" + reference + "'; the nearest is '" +
                   sys::nearest(reference, profile_names(caller)) + "', and `hutch profiles` lists them all");
}

}  // namespace hutch::policy
