#include "git/ignore.h"

#include <fnmatch.h>

#include <algorithm>
#include <ranges>

#include "git/index.h"
#include "git/layout.h"
#include "sys/glob.h"

namespace hutch::git {

IgnoredDirectories::IgnoredDirectories(const sys::FileTree& files, sys::Path work_tree, const sys::Path& excludes)
    : files_(files), work_tree_(std::move(work_tree)) {
  if (!excludes.empty()) excludes_ = read_rules(excludes);
}

std::vector<IgnoredDirectories::Rule> IgnoredDirectories::read_rules(const sys::Path& file) const {
  if (!S_ISREG(files_.inspect(file).mode)) return {};  // Git follows no link here.
  const std::string text = files_.read(file, sys::mebibyte).value_or("");
  std::vector<Rule> rules;
  for (std::string line : sys::split(sys::without_byte_order_mark(text), '\n')) {
    line.erase(line.find_last_not_of(" \r") + 1);
    const bool is_for_directories = line.ends_with('/');
    line.erase(line.find_last_not_of('/') + 1);
    const bool ignores = !line.starts_with('!');
    if (line.empty() || line.starts_with('#')) continue;
    line.erase(0, ignores ? 0 : 1);
    if (line.ends_with("/**")) line += "/*";  // What is in the directory, not the directory itself.
    rules.push_back({line, line.find('/') == std::string::npos, is_for_directories, ignores,
                     line.substr(line.find_last_of("*?]\\/") + 1)});
  }
  return rules;
}

bool IgnoredDirectories::Rule::matches(const std::string& relative, const std::string& name, bool is_directory) const {
  if ((is_for_directories && !is_directory) || !name.ends_with(ending)) return false;
  return is_for_names ? ::fnmatch(pattern.c_str(), name.c_str(), 0) == 0 : sys::matches_glob(pattern, relative);
}

bool IgnoredDirectories::ignores(const sys::Path& path, bool is_directory) {
  const std::string name = path.name();
  // The nearest file decides, and within a file the last rule.
  const auto verdict_of = [&](const std::vector<Rule>& rules, const sys::Path& directory) -> std::optional<bool> {
    const std::string relative = rules.empty() ? "" : sys::relative_path(path, directory);
    for (const auto& rule : std::views::reverse(rules)) {
      if (rule.matches(relative, name, is_directory)) return rule.ignores;
    }
    return std::nullopt;
  };
  if (path == work_tree_ || !path.is_within(work_tree_)) return false;
  for (sys::Path above = path; above != work_tree_;) {
    above = above.parent();
    const auto [known, is_new] = rules_.try_emplace(above);
    if (is_new) known->second = read_rules(above / ".gitignore");
    if (const auto verdict = verdict_of(known->second, above)) return *verdict;
  }
  return verdict_of(excludes_, work_tree_).value_or(false);
}

Disposables::Disposables(const sys::FileTree& files, const sys::Path& work_tree)
    : files_(files),
      work_tree_(work_tree),
      git_directory_(git_directory_of(files, work_tree)),
      rules_(files, work_tree, common_directory_of(files, git_directory_) / "info/exclude") {}

bool Disposables::has_tracked(const sys::Path& path) {
  if (!tracked_) tracked_ = paths_in_index(files_, git_directory_ / "index");
  return has_within(*tracked_, sys::relative_path(path, work_tree_));
}

}  // namespace hutch::git
