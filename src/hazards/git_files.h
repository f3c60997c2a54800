#pragma once

#include <functional>
#include <span>
#include <string>

// What makes git run code, in any repository, however deep or new.
namespace hutch::hazards {

// Its configuration, its hooks, pointers to them, and the steps of an unfinished rebase.
bool configures_git(const std::string& path, bool is_directory);
// The same files of a bare repository, which git obeys in a folder of any name.
bool configures_bare_repository(const std::string& path, const std::function<bool(const std::string&)>& has);

// True for a setting that names a program, or more settings.
bool setting_runs_code(const std::string& key, const std::string& value);

// The files of a git directory that `git rebase --continue` and its kin obey.
struct SequenceFile {
  std::string_view name;
  bool (*runs_code)(std::string_view line);
};
std::span<const SequenceFile> sequence_files();

}  // namespace hutch::hazards
