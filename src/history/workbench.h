#pragma once

#include "history/version.h"
#include "sys/files.h"
#include "sys/text.h"

namespace hutch::history {

// Where git does hutch's comparing and merging. It is a file system in memory that only this process and
// its children see, so git meets no repository, config or attributes, and nothing can be left behind.
// The process must have full access.
class Workbench {
 public:
  // No git from inside `project` is run.
  explicit Workbench(std::string project) : project_(std::move(project)) {}

  // Starts afresh, with these folders.
  void clear(const Strings& folders);
  void put(const std::string& name, std::string_view text) const;
  // A link becomes a file that holds its target.
  void put(const std::string& name, const Version& version) const;

  struct Result {
    int status = 0;
    std::string output;
  };
  // `repository` is a folder of the workbench, or empty.
  [[nodiscard]] Result git(const Strings& arguments, const std::string& repository = "") const;

 private:
  std::string project_;
  std::string git_;
  sys::Fd mount_;
};

// On the caller's PATH, and outside `project`.
std::optional<std::string> find_program_outside(const std::string& name, const std::string& project);

}  // namespace hutch::history
