#pragma once

#include "runner/agents/layers.h"
#include "runner/fleet/broker.h"

namespace hutch::runner::e2b {

// The snapshots that the broker has: a record for each in a bucket, and an object for each layer. A record names
// profiles, so it counts only if the fleet's token has signed it. Safe among threads.
//
// A record here also has `layers`, bottom first, each with its `name`, `object` and `digest`. One that was deleted is
// left as its id and its names, with `is_removed`: a broker that has lost its data deletes nothing.
class FleetSnapshots {
 public:
  using Record = boost::json::object;

  FleetSnapshots(const Service& service, Layers& layers) : service_(service), layers_(layers) {}

  // Reads what is new. All that follows throws if the broker can't be reached.
  void catch_up();
  // Returns it with its `layers`.
  [[nodiscard]] Record publish(Record record);
  void withdraw(const Record& record);
  // Gets the layers that this runner lacks, and returns the top one.
  [[nodiscard]] Layers::Held fetch(const Record& record);
  // Removes the objects that no record needs.
  void collect();

  // These are as of the last `catch_up`. Only the first gives deleted ones.
  [[nodiscard]] std::optional<Record> in_place_of(const Record& record) const;
  [[nodiscard]] std::optional<Record> find(const std::string& id_or_name) const;
  [[nodiscard]] std::vector<Record> all() const;
  // It changes whenever they do.
  [[nodiscard]] uint64_t changes() const { return changes_; }

 private:
  void catch_up(Broker& broker);
  void store(Broker& broker, const std::string& key, const Record& record) const;
  [[nodiscard]] std::string key_of(const Record& record) const;
  [[nodiscard]] std::string signature_of(const std::string& key, const std::string& text) const;
  // The stored layers that these have, by name.
  [[nodiscard]] std::map<std::string, Record> stored_layers() const;
  [[nodiscard]] boost::json::array claim_objects(Broker& broker, const Strings& chain);
  void upload(Broker& broker, Record& layer);

  const Service& service_;
  Layers& layers_;
  // Fleets with other tokens may share the broker.
  const std::string prefix_ = service_.token.value().derived("snapshots").substr(0, 8);
  const std::string upload_key_ = sys::format("{}.upload.{}", prefix_, service_.name);
  std::mutex publishing_;

  std::mutex asking_;
  std::optional<Broker> connection_;
  Clock::time_point away_until_;

  mutable std::mutex mutex_;
  std::string stream_created_;
  uint64_t seen_ = 0;
  std::atomic<uint64_t> changes_ = 0;
  std::map<std::string, Record> records_;  // By key, as are the objects that each entry needs, signed or not.
  std::map<std::string, Strings> objects_;
};

}  // namespace hutch::runner::e2b
