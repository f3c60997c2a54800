#pragma once

#include <set>

#include "changes/sources/timeline.h"
#include "images/stack.h"

namespace hutch::changes {

// A draft's directory, and what its draft.json says. Its own files are in `upper`. What lies below them is `tree`, the
// project as the draft found it. A draft of held changes has nothing there.
class Draft : public Scope {
 public:
  // `write` and `create` keep out runs and each other. `share` keeps out all but a run that has begun.
  enum class Access : uint8_t { read, share, write, create };

  Draft(sys::Path state, std::string draft_name, Access access);

  // Throws if the record is missing, or is one that this release can't read.
  void load() { load_text(record_text()); }
  void load_text(const std::string& text);
  void save(bool durable = true) const { save_in(directory, durable); }
  void discard() const;

  // Has `fill` make other files for the draft in the folder that it gets, and puts those and this record in place,
  // whole or not at all. The old ones go to the folder `old`, which replaces any of that name.
  void replace_files(const std::function<void(const std::string& folder)>& fill, const std::string& old = "");
  // For one of those that was cut off. The records must be locked.
  void finish_replacing() const;

  [[nodiscard]] bool has_record() const { return sys::try_lstat(directory + "/draft.json").has_value(); }
  [[nodiscard]] std::string record_text() const;
  [[nodiscard]] std::string upper() const { return directory + "/upper"; }
  // Where the draft keeps its version of a path, if its files are in `folder`.
  [[nodiscard]] std::string place_in(const std::string& folder, const std::string& path) const;
  [[nodiscard]] std::string upper_of(const std::string& path) const { return place_in(directory, path); }
  [[nodiscard]] images::Stack stack() const { return {state_directory, project, name}; }
  // The tops of its own files.
  [[nodiscard]] std::vector<SnapshotOptions::Root> own_roots() const;

  // Where what a change started from is not as in `tree`: what has landed since, or what the host had at a held path.
  [[nodiscard]] Entries read_bases(const ContentStore& store) const;
  void set_bases(ContentStore& store, const Entries& entries);

  sys::Path state_directory;
  std::string name;
  std::string directory;
  std::string created;
  std::string agent;  // Of its latest run.
  int64_t began = 0;  // Its latest run.
  bool is_held = false;
  bool is_applied = false;  // All of it, and it has not run since.
  ObjectId tree;
  ObjectId bases;
  Strings layers;            // The folders of the store that make up `tree`, the topmost first.
  Strings superseded;        // Held paths that later runs don't start from.
  bool is_outdated = false;  // The record is of version 1, and `migrate` must see it first.
  bool is_live = false;      // With `share`, if a run has it.

 private:
  void save_in(const std::string& folder, bool durable) const;

  sys::Fd lock_;
  sys::Fd records_lock_;
};

// The names of a project's drafts, held ones too.
Strings drafts_of(const sys::Path& state_directory, const std::string& project);
// Later runs no longer start from the held changes of the run `name`. False if they didn't.
bool withdraw_held(const ContentStore& store, const std::string& name);
bool has_draft(const sys::Path& state_directory, const std::string& name);

}  // namespace hutch::changes
