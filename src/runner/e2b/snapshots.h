#pragma once

#include <shared_mutex>

#include "runner/e2b/sandboxes.h"

namespace hutch::runner::e2b {

// Copies of guests' files, from which new ones can start. Safe among threads.
class Snapshots {
 public:
  explicit Snapshots(Sandboxes& sandboxes);

  // One of the same name is replaced, and keeps its id.
  boost::json::object take(const AgentRecord& source, const std::string& name);
  // Each with `snapshotID`, `names`, `sandboxID` and `startedAt`.
  [[nodiscard]] std::vector<boost::json::object> all() const;
  // By id or name.
  [[nodiscard]] std::optional<boost::json::object> find(const std::string& reference) const;
  bool remove(const std::string& reference);
  void restore(const std::string& reference, const sys::Path& files) const;
  // Of a guest as it is now, with its processes stopped meanwhile.
  void copy(const AgentRecord& source, const sys::Paths& copies) const;

 private:
  Service& service_;
  Agents& agents_;
  mutable std::shared_mutex removing_;
};

}  // namespace hutch::runner::e2b
