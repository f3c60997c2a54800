#pragma once

#include "changes/watch/contents.h"
#include "changes/watch/held_draft.h"
#include "changes/watch/rounds.h"

namespace hutch::changes {

// The host's side of the private copies of held paths. It fills them, brings in what the host
// changes, and saves what the command changes in the draft. Where both change a file, the host's
// version wins inside, as git's index is the host's too, and the command's stays in the draft.
class HeldFiles {
 public:
  // A held file or folder.
  struct Top {
    sys::Path path;
    std::string copy;  // Its name in `folder`.
    bool is_directory = false;
    int folder = -1;
    uint32_t slot = 0;
    bool is_loose = true;
  };

  // `copies` is the folder that has the plan's copies. Without it, this only knows what is held.
  HeldFiles(const ipc::WatchRun& run, const KnownView& view, HeldDraft& draft, Rounds& rounds, int copies);

  // They also get what earlier runs left waiting.
  void fill();

  void keep_up();

  // After teardown. Throws if the changes can't be saved.
  void finish();

  [[nodiscard]] bool holds(const sys::Path& path) const { return top_of(path) != nullptr; }
  // The path itself if none holds it.
  [[nodiscard]] sys::Path top_above(const sys::Path& path) const { return holds(path) ? top_of(path)->path : path; }
  [[nodiscard]] bool has_top_below(const sys::Path& folder) const;
  [[nodiscard]] bool has_files_in_copy(const sys::Path& top) const;

  [[nodiscard]] int copies() const { return copies_; }

  [[nodiscard]] std::vector<Top> tops() const;
  // These are for the loose ones. A new one has its copy already.
  [[nodiscard]] bool is_removed(const Top& top) const;
  void add(const Top& top);
  void move(const sys::Path& from, const sys::Path& to);
  void drop(const sys::Path& path);

  bool has_saved_all = false;
  // The host has come to have the command's version of these.
  std::set<sys::Path> taken_over;
  // For each version of a file that is the host's own.
  std::function<void(const sys::Path&, FileText)> on_hosts_version;

 private:
  using Listing = std::map<sys::Path, sys::Stat>;
  struct Walk;

  [[nodiscard]] Listing list(bool of_host);
  void walk(Walk& state, int parent, const std::string& name, const sys::Path& top);
  void list_host(Walk& state, const Top& top);
  void take_up_waiting();
  void forget_within(const sys::Path& top);
  [[nodiscard]] const Top* top_of(const sys::Path& path) const;
  [[nodiscard]] std::string copy_of(const sys::Path& path) const;
  [[nodiscard]] sys::Fd open_parent_of_copy(const sys::Path& path) const;
  [[nodiscard]] bool are_equal(const sys::Path& path, const sys::Stat* host, const sys::Stat* copy) const;
  void put(const sys::Path& path, const std::string& source);
  void note_hosts_version(const Top& top, const sys::Path& path) const;
  void put_directory(const sys::Path& path);
  void drop_if_empty(const sys::Path& folder);
  void note_if_taken_over(const sys::Path& path);
  void compare();
  void bring_in(const Listing& host, const sys::Paths& changed);

  const KnownView& view_;
  int copies_;
  HeldDraft& draft_;
  Rounds& rounds_;
  std::map<sys::Path, Top> tops_;
  std::set<sys::Path> mounted_;   // In held folders, and not part of them.
  std::set<sys::Path> deferred_;  // The same on the host's side. What gets into the copy of one is held.

  Listing host_;  // Both as at the last round.
  Listing copy_;
  bool is_filled_ = false;
  bool has_ended_ = false;
};

}  // namespace hutch::changes
