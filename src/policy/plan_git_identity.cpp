#include <algorithm>

#include "policy/git_config.h"
#include "policy/planning.h"
#include "sys/files.h"
#include "sys/glob.h"
#include "sys/path.h"

namespace hutch::policy {
namespace {

std::string config_line(const std::string& section, const std::string& name, const std::string& value) {
  std::string line = "[" + section + "]\n\t" + name + " = \"";
  for (const char c : value) {
    if (c == '"' || c == '\\' || c == '\n') line += '\\';
    line += c == '\n' ? 'n' : c;
  }
  return line + "\"\n";
}

// The user's own global excludes, so that `git add -A` adds the same files inside.
std::string user_excludes(Planning& planning, const GitConfig& config) {
  const auto* named = config.find("core.excludesfile");
  // A command must not get to choose which host file is copied in.
  if (named != nullptr && planning.is_tainted(planning.resolver.resolve(named->file).path)) return "";
  const Caller& caller = planning.caller;
  const Resolved file = planning.resolver.resolve(named != nullptr ? config.path_of(*named, caller.home)
                                                                   : caller.config_home + "/git/ignore");
  const bool hidden =
      std::ranges::any_of(planning.hidden_paths, [&](const auto& path) { return sys::is_within(file.path, path); });
  if (!file.exists() || hidden || planning.planted_link(file) != nullptr) return "";
  return sys::try_read_file(file.path).value_or("") + "\n";
}

}  // namespace

void plan_git_identity(Planning& planning) {
  const std::string config_file = planning.home + "/.gitconfig";
  if (planning.layout.shows_host(config_file)) return;
  GitConfig config(planning.caller,
                   planning.git_directory.empty() ? planning.plan.project + "/.git" : planning.git_directory);
  config.read_user_files();

  std::string text;
  for (const auto& [section, name] : {std::pair{"user", "name"}, {"user", "email"}, {"init", "defaultbranch"}}) {
    if (const auto* item = config.find(std::string(section) + "." + name))
      text += config_line(section, name, item->value);
  }
  // git add stops at an unreadable file unless it is ignored.
  std::string excludes = user_excludes(planning, config);
  const protocol::Plan& plan = planning.plan;
  Strings unwanted = planning.hidden_paths;
  unwanted.insert(unwanted.end(), {plan.report_file, plan.network.log});
  for (const auto& secret : planning.secret_files) unwanted.push_back(secret.path);
  for (const auto& path : unwanted) {
    if (sys::is_within(path, plan.project) && path.find('\n') == std::string::npos) {
      excludes += "/" + sys::escape_glob(sys::relative_path(path, plan.project)) + "\n";
    }
  }
  if (!excludes.empty()) {
    const std::string excludes_file = planning.home + "/.gitignore-hutch";
    planning.layout.generate(excludes_file, std::move(excludes), "git identity");
    text += config_line("core", "excludesFile", excludes_file);
  }
  if (!text.empty()) planning.layout.generate(config_file, std::move(text), "git identity");
}

}  // namespace hutch::policy
