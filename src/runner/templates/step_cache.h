#pragma once

#include "runner/e2b/snapshots.h"

namespace hutch::runner::templates {

// What steps have made, as snapshots, by a hash of all that went into each. Safe among threads.
class StepCache {
 public:
  // Its snapshot stays for as long as a build holds it.
  struct Entry {
    Entry(e2b::Snapshots& all, e2b::Snapshots::Record made) : snapshot(std::move(made)), snapshots_(all) {}
    Entry(const Entry&) = delete;
    Entry& operator=(const Entry&) = delete;
    ~Entry();

    [[nodiscard]] std::string id() const { return Fields(snapshot).text("snapshotID"); }
    // What the step's script printed.
    [[nodiscard]] std::string answer() const { return Fields(snapshot).part("extra").text("answer"); }

    const e2b::Snapshots::Record snapshot;

   private:
    friend class StepCache;
    e2b::Snapshots& snapshots_;
    uint64_t bytes_ = Fields(snapshot).part("extra").number("bytes", 0, INT64_MAX);
    std::string used_ = Fields(snapshot).text("startedAt");
    std::set<std::string> templates_{Fields(snapshot).part("extra").text("for")};
    bool is_dropped_ = false;
  };
  using Step = std::shared_ptr<const Entry>;

  struct Key {
    std::string hash;
    std::string template_id;  // Of the one that asks. All templates share the cache.
  };

  explicit StepCache(e2b::Snapshots& snapshots);

  // How to take the snapshot for `add`.
  static e2b::SnapshotOptions options_for(const Key& key, uint64_t bytes, const std::string& answer);
  // Null if there is none.
  Step find(const Key& key);
  // Unless it `replaces`, one that is there already wins, so that builds which run side by side share what follows.
  Step add(e2b::Snapshots::Record snapshot, bool replaces);
  // Drops the steps that no other template has used, so that deleting it frees its room and its image.
  void forget(const std::string& template_id);

  // A step is run by one build at a time.
  KeyedLocks running;

 private:
  e2b::Snapshots& snapshots_;
  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<Entry>> entries_;
};

}  // namespace hutch::runner::templates
