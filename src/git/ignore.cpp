#include "git/ignore.h"

#include "sys/glob.h"

namespace hutch::git {

const std::vector<IgnoredDirectories::Rule>& IgnoredDirectories::rules_in(const sys::Path& directory) {
  const auto [known, is_new] = rules_.try_emplace(directory);
  const sys::Path file = directory / ".gitignore";
  if (!is_new || !S_ISREG(files_.inspect(file).mode)) return known->second;  // Git follows no link here.
  const std::string text = files_.read(file, sys::mebibyte).value_or("");
  for (std::string line : sys::split(sys::without_byte_order_mark(text), '\n')) {
    line.erase(line.find_last_not_of(" \r/") + 1);
    const bool ignores = !line.starts_with('!');
    if (line.empty() || line.starts_with('#')) continue;
    line.erase(0, ignores ? 0 : 1);
    if (line.ends_with("/**")) line += "/*";  // What is in the directory, not the directory itself.
    known->second.push_back({line.find('/') == std::string::npos ? "**/" + line : line, ignores});
  }
  return known->second;
}

bool IgnoredDirectories::operator()(const sys::Path& directory) {
  if (directory.name() == ".git") return true;
  // The nearest file decides, and within a file the last rule.
  for (sys::Path above = directory; above != work_tree_ && above.is_within(work_tree_);) {
    above = above.parent();
    const auto& rules = rules_in(above);
    for (auto rule = rules.rbegin(); rule != rules.rend(); ++rule) {
      if (sys::matches_glob(rule->pattern, sys::relative_path(directory, above))) return rule->ignores;
    }
  }
  return false;
}

}  // namespace hutch::git
