#pragma once

#include "git/refs.h"
#include "history/lander.h"
#include "history/setting.h"
#include "history/workbench.h"

// What changes to the files of a git directory mean.
namespace hutch::history {

// The host's git directory that a path is in, spelled as the path is; for a submodule, its own. Empty if there is none.
std::string git_directory_of(const Setting& setting, const std::string& path);

struct MovedRef {
  std::string name;  // A full one, or HEAD.
  std::string before;
  std::string after;  // Either is empty if there was no such ref.
};

// Of the git directory `directory`. `differences` may be about anything.
std::vector<MovedRef> moved_refs(const Setting& setting, const std::string& directory, const Differences& differences);

// Reads commits out of several object stores, with none of their repositories' settings.
class Commits {
 public:
  // `sample` is the id of any object, which shows the kind of hash.
  Commits(Workbench& bench, const Strings& git_directories, const std::string& sample);

  [[nodiscard]] bool is_ancestor(const std::string& older, const std::string& newer) const;
  // "ID SUBJECT" for the newest of those that `tip` has and none of `known`.
  [[nodiscard]] Strings list(const std::string& tip, const Strings& known) const;

 private:
  Workbench& bench_;
};

// For people: each ref that moved, with its new commits. `also_in` gives a second place for a git directory's objects.
Strings describe_commits(Workbench& bench, const Setting& setting, const Differences& differences,
                         const std::function<std::string(const std::string& directory)>& also_in);

void write_ref(Lander& lander, const sys::Path& git_directory, const std::string& name, const std::string& id);

}  // namespace hutch::history
