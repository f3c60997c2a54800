#pragma once

#include "runner/e2b/sandboxes.h"

namespace hutch::runner::e2b {

struct SnapshotOptions {
  std::string name;           // One of the same name is replaced, and keeps its id.
  bool is_listed = true;      // By GET /snapshots.
  bool is_for_fleet = true;   // Every runner of a fleet finds it, and can start from it.
  boost::json::object extra;  // For the caller. It is the record's `extra`.
};

// Guests as they once were, from which new ones can start. They share their data with each other and with the guests,
// and any of these can be removed at any time. Safe among threads.
//
// A record has `snapshotID`, `names`, `sandboxID`, `startedAt`, `is_listed` and `extra`. It also has the guest's
// `profiles` and `policy`, and in `e2b` what its spec had there, but for its time limit and its network.
class Snapshots {
 public:
  using Record = boost::json::object;

  explicit Snapshots(Sandboxes& sandboxes);
  Snapshots(const Snapshots&) = delete;
  Snapshots& operator=(const Snapshots&) = delete;
  ~Snapshots();

  // Of a guest that is running or paused. Its processes are stopped meanwhile.
  Record take(const AgentRecord& source, const SnapshotOptions& options);
  // Another with the same files, and with `profiles`, `policy` and `e2b` as `from` has them now.
  Record derive(const Record& from, const SnapshotOptions& options);
  // By id or name: this runner's, or else the fleet's.
  [[nodiscard]] std::optional<Record> find(const std::string& reference) const;
  // This runner's and the fleet's, listed or not.
  [[nodiscard]] std::vector<Record> all() const;
  // From the whole fleet. False if there is none.
  bool remove(const std::string& reference);

  // A new guest. What `spec.e2b` has wins over the record, and the `envs` of both are merged. The profiles, the policy
  // and the egress are filled in. Throws a 404 if the snapshot has gone, or this runner can't get it.
  AgentSpec create(const Record& snapshot, AgentSpec spec, std::chrono::seconds timeout);

  Record take(const AgentRecord& source, const std::string& name) { return take(source, SnapshotOptions{name}); }
  void restore(const std::string& reference, const sys::Path& files) const;
  void copy(const AgentRecord& source, const sys::Paths& copies) const;

 private:
  class Shelf;

  Sandboxes& sandboxes_;
  std::unique_ptr<Shelf> shelf_;
};

}  // namespace hutch::runner::e2b
