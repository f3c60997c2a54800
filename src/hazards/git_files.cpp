#include "hazards/git_files.h"

#include <algorithm>
#include <array>
#include <span>

#include "sys/format.h"
#include "sys/path.h"
#include "sys/text.h"

namespace hutch::hazards {
namespace {

bool makes_git_run_code(const std::string& name) {
  return sys::is_one_of(name, {"config", "hooks", "commondir", "config.worktree"});
}

bool is_command(std::string_view line) {
  const std::string_view words = sys::trim(line);
  return sys::is_one_of(words.substr(0, words.find_first_of(" \t")), {"x", "exec"});
}

bool has_path(std::string_view line) { return line.find('/') != std::string_view::npos; }

constexpr std::array<SequenceFile, 4> files_of_sequences{{{"rebase-merge/git-rebase-todo", is_command},
                                                          {"rebase-merge/strategy", has_path},
                                                          {"sequencer/todo", is_command},
                                                          {"sequencer/opts", has_path}}};

}  // namespace

bool configures_git(const std::string& path, bool is_directory) {
  const std::string lower = sys::lowercase(path);
  if (lower.find(".git") == std::string::npos) return false;
  const Strings parts = sys::split(lower, '/');
  auto at = std::ranges::find(parts, ".git");
  if (at == parts.end()) return false;
  if (++at == parts.end()) return !is_directory;
  if (*at == "refs" || *at == "logs") return false;
  const auto is_it = [&](const SequenceFile& file) {
    // A link in the place of its folder would bring it along.
    return lower.ends_with(sys::format("/{}", file.name)) ||
           (!is_directory && parts.back() == sys::parent_path(file.name));
  };
  if (std::ranges::any_of(files_of_sequences, is_it)) return true;
  if (parts.size() > 2 && *(parts.end() - 2) == "hooks" && parts.back().ends_with(".sample")) return false;
  const bool is_nested = *at == "modules" || *at == "worktrees";
  return is_nested ? std::any_of(at, parts.end(), makes_git_run_code) : makes_git_run_code(*at);
}

bool configures_bare_repository(const std::string& path, const std::function<bool(const std::string&)>& has) {
  for (std::string at = path; at != "." && at != "/" && !path.ends_with(".sample"); at = sys::parent_path(at)) {
    const std::string top = sys::parent_path(at) == "." ? "" : sys::parent_path(at) + "/";
    if (makes_git_run_code(sys::lowercase(sys::base_name(at))) && has(top + "HEAD") &&
        (has(top + "objects") || has(top + "commondir")))
      return true;
  }
  return false;
}

std::span<const SequenceFile> sequence_files() { return files_of_sequences; }

}  // namespace hutch::hazards
