#pragma once

#include <set>

#include "changes/sources/scope.h"

namespace hutch::changes {

struct Checkpoint {
  static constexpr auto taker_names = std::to_array<std::string_view>({"hutch", "user", "command"});

  std::string label;
  std::string time;
  ObjectId tree;  // Empty for a draft's `start`.
  ipc::Taker taker = ipc::Taker::hutch;
  ipc::Turn turn = ipc::Turn::unknown;
  std::string prompt;
  // No command was running, and the check of protected files had been made. Any other may hold a planted file.
  bool is_reviewed = false;
};

// The checkpoints of one run, apply or draft: `checkpoints.json` in its directory.
class Timeline {
 public:
  static constexpr const char* start = "start";
  static constexpr const char* end = "end";

  explicit Timeline(std::string own_directory) : directory(std::move(own_directory)), name(sys::base_name(directory)) {}

  [[nodiscard]] bool exists() const { return sys::try_lstat(directory + "/checkpoints.json").has_value(); }
  // Throws if the record is missing, or is one that this release can't read.
  void load();
  void save(bool durable = false) const;
  // True while its run holds the lock on the directory.
  [[nodiscard]] bool is_live() const;

  [[nodiscard]] const Checkpoint* find(const std::string& label) const;
  // Throws, and names the labels that there are.
  [[nodiscard]] const Checkpoint& at(const std::string& label) const;
  // PREFIX-1, or the next number.
  [[nodiscard]] std::string next_label(const std::string& prefix) const;
  // Throws unless a user or command may give a new checkpoint this label.
  void check_label(const std::string& label) const;
  // The caller has locked the records.
  void add(const ContentStore& store, Checkpoint checkpoint);

  std::string directory;
  std::string name;
  Scope scope;
  std::string agent;
  std::string applied_draft;      // If this is no run, but an apply of that draft.
  std::set<std::string> touched;  // The folders that such an apply is about to change. They are not stored.
  bool is_draft = false;
  bool is_trimmed = false;  // Its later checkpoints have lost their large files.
  int64_t began = 0;
  std::vector<Checkpoint> checkpoints;
  std::string kept_state;  // The agent's, with these copies of settings in it.
  Strings settings;
  Strings busy_settings;
  ObjectId settings_at_start;
  ObjectId settings_at_end;
  Strings restored_trees;  // What undos have gone back to. Their files are no one's later work.
  Strings restored_parts;  // Likewise the files that they made by merging, or of some hunks.
};

// Keeps the writers of a run's or draft's records apart.
sys::Fd lock_records(const std::string& directory);

// The runs of one project, the latest first. Those that can't be read are told of in `problems`.
std::vector<Timeline> runs_in(const std::string& store_directory, Strings& problems);

}  // namespace hutch::changes
