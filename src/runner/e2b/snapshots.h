#pragma once

#include "runner/e2b/sandboxes.h"

namespace hutch::runner::e2b {

class FleetSnapshots;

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

  // For forks. It is gone after a restart at the latest.
  Record keep_briefly(const AgentRecord& source, const Layers::Held& layer);

 private:
  Record keep(Record record, Layers::Held layer, const SnapshotOptions& options);
  [[nodiscard]] Layers::Held layer_of(const Record& snapshot);
  [[nodiscard]] std::vector<Record> stored(const std::string& id_or_name = "") const;
  void store(const Record& record);
  void forget(const Record& record);
  [[nodiscard]] bool is_outdated(const Record& own) const;
  [[nodiscard]] bool hear_from_fleet() const;
  bool publish(Record& record);
  bool agree_with_fleet(const std::stop_token& stop, bool may_publish);
  void follow_fleet(const std::stop_token& stop);

  Sandboxes& sandboxes_;
  Service& service_;
  Layers& layers_;
  KeyedLocks places_;
  std::unique_ptr<FleetSnapshots> fleet_;
  std::jthread follower_;
};

// Throws a 400 for an agent with a project.
void check_is_guest(const AgentRecord& source);

}  // namespace hutch::runner::e2b
