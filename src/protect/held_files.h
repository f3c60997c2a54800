#pragma once

#include "protect/held_draft.h"
#include "protect/rounds.h"

namespace hutch::protect {

// The host's side of the private copies of held paths. It fills them, brings in what the host
// changes, and saves what the command changes in the draft. Where both change a file, the host's
// version wins inside, as git's index is the host's too, and the command's stays in the draft.
class HeldFiles {
 public:
  // Lists the host's side, which needs no sandbox yet.
  HeldFiles(const plan::Plan& plan, HeldDraft& draft, Rounds& rounds);

  // `copies` is the folder that has them. They also get what earlier runs left waiting.
  void fill(int copies);
  // True if a held file starts out as removed.
  [[nodiscard]] bool has_removed_file() const;
  void keep_up();
  // After teardown. Throws if the changes can't be saved.
  void finish();

 private:
  struct Top {
    sys::Path path;
    std::string copy;
    bool is_directory;
  };
  using Listing = std::map<sys::Path, sys::Stat>;
  struct Walk;

  [[nodiscard]] Listing list(bool of_host);
  void walk(Walk& state, int parent, const std::string& name, const sys::Path& path, int depth);
  void pin_hidden();
  [[nodiscard]] const Top* top_of(const sys::Path& path) const;
  [[nodiscard]] std::string copy_of(const sys::Path& path) const;
  [[nodiscard]] bool are_equal(const sys::Path& path, const sys::Stat* host, const sys::Stat* copy) const;
  void put(const sys::Path& path, const std::string& source);
  void put_directory(const sys::Path& path);
  void drop_if_empty(const sys::Path& folder);
  void compare();
  void bring_in(const Listing& host, const sys::Paths& changed);

  const plan::Plan& plan_;
  int copies_ = -1;
  HeldDraft& draft_;
  Rounds& rounds_;
  std::vector<Top> tops_;
  std::set<sys::Path> mounted_;   // In held folders, and not part of them.
  std::set<sys::Path> deferred_;  // The same on the host's side. What gets into the copy of one is held.
  std::map<std::pair<dev_t, ino_t>, sys::Fd> hidden_;  // Open, so that no other file gets the number.
  Listing host_;                                       // Both as at the last round.
  Listing copy_;
  bool is_filled_ = false;
  bool has_ended_ = false;
};

}  // namespace hutch::protect
