#pragma once

#include <atomic>
#include <unordered_map>

#include "changes/tree/store.h"

namespace hutch::changes {

// How far some long work has come. `total` is 0 if it isn't known. The listener may throw, to end the work.
struct Progress {
  enum class Stage : uint8_t { finding, storing, laying_out };

  Stage stage;
  size_t files = 0;
  size_t total = 0;
};
using OnProgress = std::function<void(const Progress&)>;

// The files that a snapshot has found new, when they are many. They are stored between two walks, on two cores and
// into packs. It only saves time: the second walk reads whatever has changed meanwhile, or could not be stored.
class Backlog {
 public:
  // Below this many, small files are not worth a pack.
  static constexpr size_t least_files = 100;

  explicit Backlog(ContentStore& store) : store_(store) {}

  // `entry` is how the walk found the file at the absolute path `place`.
  void add(std::string place, const Entry& entry);
  // For one that the walk has stored itself.
  void remember(std::string place, const Entry& entry);
  void store_all(const OnProgress& on_progress);

  // Empty unless the file was stored as it is now.
  [[nodiscard]] ObjectId content_of(const std::string& place, const Entry& now) const;
  [[nodiscard]] size_t done() const { return done_; }
  [[nodiscard]] bool is_worth_a_pack() const { return small_.files.size() >= least_files; }

 private:
  struct Version {
    int64_t size = 0;
    int64_t modified = 0;
    int64_t changed = 0;
    uint64_t inode = 0;

    static Version of(const Entry& entry) { return {entry.size, entry.modified, entry.changed, entry.inode}; }
    bool operator==(const Version&) const = default;
  };

  struct File {
    Version version;
    std::optional<Digest> content;
  };
  using Files = std::unordered_map<std::string, File>;

  struct Queue {
    std::vector<Files::value_type*> files;
    std::atomic<size_t> next = 0;
  };

  class Reader;

  ContentStore& store_;
  Files files_;
  Queue small_;
  Queue large_;
  std::atomic<size_t> done_ = 0;
};

// True if a later write could get the same change time: the clock ticks in milliseconds, and some file systems in
// seconds. `tick` is the coarse clock's time from before the file was inspected.
bool is_too_fresh(const sys::Stat& status, int64_t tick);

}  // namespace hutch::changes
