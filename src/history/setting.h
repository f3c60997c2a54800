#pragma once

#include <boost/json/object.hpp>

#include "plan/plan.h"

namespace hutch::history {

// What a draft, or a run with checkpoints, remembers of its plan.
struct Setting {
  std::string project;
  std::string git_directory;  // If it is outside the project.
  Strings guards;             // Absolute patterns, as in the plan.
  Strings unguarded;
  Strings hidden;  // Relative to the project.
  bool protects_git = false;
  bool has_containers = false;  // So some files may belong to their users.
  plan::Undo::Bounds bounds;

  // Takes what a further run adds.
  void follow(const plan::Plan& plan);
  void read(const boost::json::value& record);
  void write(boost::json::object& record) const;

  [[nodiscard]] std::string host_of(const std::string& path) const { return sys::join_path(project, path); }
  // True if landing something at `path` could make the host run code. `will_exist` is asked about other paths.
  [[nodiscard]] bool guards_path(const std::string& path, bool is_directory,
                                 const std::function<bool(const std::string&)>& will_exist) const;
};

}  // namespace hutch::history
