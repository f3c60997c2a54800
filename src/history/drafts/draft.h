#pragma once

#include <map>
#include <set>

#include "history/setting.h"
#include "history/store/objects.h"

namespace hutch::history {

// The version of a path that the draft's change started from.
struct Base {
  mode_t mode = 0;  // 0 if there was nothing.
  int64_t size = 0;
  std::string content;  // The id of one of the draft's objects, or a link's target.
};

// What the host had at a path when the draft first changed it, or last landed it.
struct Identity {
  static constexpr int64_t landed_removal = 1;

  mode_t mode = 0;  // 0 if there was nothing.
  uint64_t inode = 0;
  int64_t size = 0;
  int64_t modified = 0;  // In nanoseconds, as all times here.
  int64_t changed = 0;
  bool in_conflict = false;  // The host had already changed it by then.
  int64_t era = 0;           // The draft's `began` at that time.
  std::optional<Base> base;
  int64_t landed = 0;  // The change time of the draft's version that an apply has dealt with.
  // It landed under a live overlay, which doesn't know that the host has it, and so leaves no trace of a removal.
  bool is_fresh = false;
  // While a merge is landing: the id of its result, and the base once that is there.
  ObjectId merged;
  std::optional<Base> next_base;

  static Identity of(const std::optional<sys::Stat>& status);
};

// A draft's directory, and what is stored in its draft.json.
class Draft : public Setting {
 public:
  // `write` and `create` keep out runs and each other. `share` keeps out all but a run that has begun.
  enum class Access : uint8_t { read, share, write, create };

  Draft(sys::Path state, std::string draft_name, Access access);

  // Throws if the record is missing, or is one that this release can't read.
  void load() { load_from(record_file()); }
  void load_from(const std::string& file);
  void save(bool durable = true) const;
  void discard() const;

  [[nodiscard]] bool has_record() const { return sys::try_lstat(record_file()).has_value(); }
  [[nodiscard]] bool holds() const { return !held_for.empty(); }
  [[nodiscard]] std::string record_file() const { return directory + "/draft.json"; }
  [[nodiscard]] std::string upper() const { return directory + "/upper"; }
  [[nodiscard]] std::string git_upper() const { return directory + "/git-upper"; }
  [[nodiscard]] std::string upper_of(const std::string& path) const;
  [[nodiscard]] Objects objects() const { return Objects(directory + "/base"); }

  sys::Path state_directory;
  std::string name;
  std::string directory;
  // Set if the draft holds a run's changes to protected files. It is that run's project, and `project` may be above it.
  std::string held_for;
  std::string created;
  int64_t began = 0;  // Its latest run.
  std::map<std::string, Identity> identities;
  std::set<std::string> applying;  // Validated by an apply that has not finished.
  std::string temporary;           // The name under which that apply writes each file, before it renames it.
  bool is_live = false;            // With `share`, if a run has it.

 private:
  sys::Fd lock_;
  sys::Fd records_lock_;
};

Strings draft_names(const sys::Path& state_directory);

}  // namespace hutch::history
