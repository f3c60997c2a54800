#pragma once

#include <map>
#include <set>

#include "changes/sources/scope.h"

namespace hutch::changes {

// The paths that an apply or undo is about.
class Selection {
 public:
  Selection() = default;
  // `words` are the user's, relative to where they are. Throws if one is outside the project.
  Selection(const Scope& scope, const Strings& words);

  [[nodiscard]] bool is_whole() const { return named.empty() && declined.empty(); }
  // `holds_others` is for a change that takes all that is below it along, as a directory's removal does.
  [[nodiscard]] bool includes(const std::string& path, bool holds_others = false) const;
  // True if something below `path` was named or accepted.
  [[nodiscard]] bool leads_on(const std::string& path) const;
  // True if the user has named or accepted this path, or one above it that `is_protected` too.
  [[nodiscard]] bool has_reviewed(const std::string& path,
                                  const std::function<bool(const std::string&)>& is_protected) const;

  std::set<std::string> named;
  bool spares_protected = false;  // Naming a protected path is no review of it.
  // The answers to questions, about files.
  std::set<std::string> accepted;
  std::set<std::string> declined;
  std::map<std::string, std::string> in_part;  // What each file becomes with only the chosen hunks.
  int64_t asked_at = 0;                        // When they were read for those questions.
};

}  // namespace hutch::changes
