#pragma once

#include <ctime>
#include <map>
#include <set>

#include "sys/files.h"
#include "sys/path.h"

namespace hutch::history {

// What the host had at a path when the draft first changed it.
struct Identity {
  mode_t mode = 0;  // 0 if there was nothing.
  uint64_t inode = 0;
  int64_t size = 0;
  int64_t modified = 0;  // In nanoseconds, as all times here.
  int64_t changed = 0;
  bool in_conflict = false;  // The host had already changed it by then.

  static Identity of(const std::optional<sys::Stat>& status);
};

// A draft's directory, and what is stored in its draft.json. Paths are relative to the project.
class Draft {
 public:
  enum class Access : uint8_t { read, write, create };

  // To write, it takes a lock that keeps runs, `apply` and `discard` apart.
  Draft(const sys::Path& state_directory, std::string draft_name, Access access);

  // Throws if the record is missing, or is one that this release can't read.
  void load();
  void save(bool durable = true) const;
  void discard() const;

  [[nodiscard]] bool has_record() const;
  [[nodiscard]] bool holds() const { return !held_for.empty(); }
  [[nodiscard]] std::string upper() const { return directory + "/upper"; }

  std::string name;
  std::string directory;
  std::string project;
  // Set if the draft holds a run's changes to protected files. It is that run's project, and `project` may be above it.
  std::string held_for;
  std::string created;
  int64_t began = 0;
  Strings guards;  // Absolute patterns, as in the plan.
  Strings unguarded;
  bool protects_git = false;
  std::map<std::string, Identity> identities;
  std::set<std::string> applying;  // Validated by an apply that has not finished.
  std::string temporary;           // The name under which that apply writes each file, before it renames it.

 private:
  sys::Fd lock_;
};

Strings draft_names(const sys::Path& state_directory);

// Lets this process read and write all of the caller's files, whatever modes a command gave them.
void override_own_permissions();

}  // namespace hutch::history
