#pragma once

#include <set>

#include "planner/files/layout.h"
#include "settings/program_references.h"

namespace hutch::planner {

// Follows programs to what they need: links, shims, interpreters, libraries and package roots. It
// grants no home, nothing that looks like credentials, and nothing on a sandboxed command's word.
class ProgramFinder {
 public:
  // With `doubting` off, it follows what a command could have planted too. That is for advice only.
  ProgramFinder(const Site& site, const Layout& layout, bool doubting = true);

  // `program` is a name on the caller's PATH, or an absolute path. Returns why it can't be granted,
  // with the fix if there is one; empty if it was.
  std::string add(const std::string& program, const Origin& origin);
  // A folder that holds one program with all its files.
  void add_install(const std::string& spelled, const Origin& origin);

  Steps steps;
  sys::Paths packages;  // Those of the user's own choice, where people keep a `.env` or a key too.
  Strings variables;    // Patterns for the caller's variables that version managers read.

 private:
  [[nodiscard]] bool is_left_to_image(const std::string& spelled, const Resolved& file) const;
  std::string add_name(const std::string& name);
  std::string add_file(const std::string& spelled);
  void note_package(const Path& file, const Path& install);
  void add_version_manager(const Path& root);
  void add_linked_packages(const Path& packages);
  void add_libraries(const std::string& spelled);
  [[nodiscard]] Path install_of(const Path& file) const;
  [[nodiscard]] bool is_shared(const Path& directory) const;
  [[nodiscard]] bool holds_private_data(const Path& entry, int depth) const;
  void grant_directory(const Path& directory);
  void grant(const Path& path);
  [[nodiscard]] bool is_granted(const Path& path) const;

  const Site& site_;
  const Layout& layout_;
  bool doubting_;
  Strings search_path_;
  Origin origin_;
  std::set<std::string> seen_;
  sys::Paths granted_;
};

// If a command could have written the file, a reader finds them.
settings::References references_of(const Site& site, const Path& file, const std::string& spelled);

}  // namespace hutch::planner
