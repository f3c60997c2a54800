#pragma once

#include <map>

#include "changes/sources/scope.h"

namespace hutch::changes {

// Tells which files are valid only together: a database with its journals, or all of a server's data folder.
class Databases {
 public:
  // A group counts if any of the sides shows it.
  explicit Databases(std::vector<Side> sides) : sides_(std::move(sides)) {}

  // The database's file or folder, or an empty text.
  std::string group_of(const Change& change);
  // For a group that is a file: it and its journals. The index in shared memory is left out, as it is made again.
  static Strings members_of(const std::string& group);
  // True if a program has it open, as far as its locks show.
  static bool is_open(const std::string& place);

 private:
  const std::string& data_folder_at(const std::string& folder);
  [[nodiscard]] bool exists(const std::string& path) const;

  std::vector<Side> sides_;
  std::map<std::string, std::string> data_folders_;
};

}  // namespace hutch::changes
