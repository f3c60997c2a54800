#pragma once

#include <boost/json/object.hpp>

#include "changes/tree/snapshot.h"
#include "ipc/engine_messages.h"

namespace hutch::changes {

// What a draft, or a run with checkpoints, remembers of its plan.
struct Scope : ipc::Coverage {
  std::string identity;  // Of the project. Empty in records that are older than that.

  // Throws if another repository has taken the project's place.
  void check_identity(const std::string& name) const;

  // Takes what a further run adds.
  void follow(const ipc::Coverage& run);
  void read(const boost::json::value& record);
  void write(boost::json::object& record) const;

  [[nodiscard]] std::string host_of(const std::string& path) const {
    return path == "." ? project : sys::join_path(project, path);
  }
  // The reverse.
  [[nodiscard]] std::string path_of(const std::string& absolute) const;
  [[nodiscard]] Side host() const {
    return [this](const std::string& path) { return Entry::at(host_of(path)); };
  }

  [[nodiscard]] bool is_git_data(const std::string& path) const;
  // The hidden path at or above this one, or null.
  [[nodiscard]] const std::string* hidden_above(const std::string& path) const;
  // True if landing something at `path` could make the host run code. `side` is what will be at other paths.
  [[nodiscard]] bool is_hazard(const std::string& path, bool is_directory, const Side& side) const;

  // The project, and its git directory if that is outside it.
  [[nodiscard]] std::vector<SnapshotOptions::Root> roots() const;
};

}  // namespace hutch::changes
