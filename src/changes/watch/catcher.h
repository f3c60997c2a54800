#pragma once

#include <list>

#include "changes/watch/covers.h"
#include "changes/watch/excludes.h"
#include "changes/watch/held_files.h"
#include "changes/watch/provenance.h"

namespace hutch::changes {

// Takes a protected path that has appeared off the host. While the run lasts, a copy is mounted in its place, so the
// command goes on seeing it, and from then on it is held like one that was there at the launch.
class Catcher {
 public:
  struct Parts {
    const ipc::WatchRun& run;
    KnownView& view;
    Covers& covers;
    HeldFiles& held;
    HeldDraft& draft;
    Provenance& provenance;
    Rounds& rounds;
    Excludes& excludes;
  };

  // `folder` is its own, on the host. Two levels up is what the project's runs share.
  Catcher(Parts parts, sys::Path folder);

  // `what` is said of it. `rest` is what the host shall have in a file's place.
  void hold(const sys::Path& path, const std::string& what, const std::optional<std::string>& rest = {});
  // Many at once cost less.
  void hold_new(const sys::Paths& paths);
  // The same for a path that the command may not have. What can't be its work stays, unless `is_sure`.
  void set_aside(const sys::Path& path, const std::string& what, const std::optional<std::string>& rest = {},
                 bool is_sure = false);

  // Before each round: follows the held paths that were moved or removed, and brings in late writes. Returns
  // those that are no longer held. What comes there next is new.
  sys::Paths follow();
  // Those that are empty files on the host now.
  [[nodiscard]] sys::Paths placeholders() const;

  // From here on, nothing is covered.
  void stop() { is_live_ = false; }
  // After the last round.
  void finish();

  // What it has caught, with a line to say of each.
  std::map<sys::Path, std::string> caught;
  Strings warnings;
  Strings changed;
  std::function<void(const sys::Path&)> on_catch;

 private:
  struct Followed {
    HeldFiles::Top top;
    sys::Fd point;  // On the host. It has the lock, if that is a placeholder.
    // What the command made, and may still have open.
    std::optional<ContentReader> original;
    sys::Fd copy;
    std::optional<ContentReader> host;  // If the command can get around the cover.
    // Of the copy, for a while, if it was caught as an empty folder.
    std::optional<ContentReader> arrivals;
    Clock::time_point caught_at = Clock::now();
    std::string mark;  // If the original is the copy.
  };

  [[nodiscard]] bool is_taken_apart(const sys::Path& path, const ContentReader& reader) const;
  std::set<std::string> vouch_for(const sys::Path& path, const Contents& contents);
  void catch_one(const sys::Path& path, const std::string& what, const std::optional<std::string>& rest);
  void end_turn();
  bool is_accepted(const sys::Path& path, const sys::Stat& status);
  void swap_in(const sys::Path& path, int parent, ContentReader reader, const Contents& contents,
               const std::set<std::string>& vouched, const std::optional<std::string>& rest);
  void take(const sys::Paths& paths, const sys::Path& top, const std::string& what,
            const std::optional<std::string>& rest);
  static void copy_late_writes(const Followed& one, ContentReader& original, Contents& changes);
  void bring_late_writes(Followed& one, Contents changes = {});
  void pass_on_checkout(Followed& one);
  void sweep(Followed& one);
  // False if it is no longer held.
  bool follow(Followed& one);

  Parts parts_;
  sys::Path folder_;
  sys::Fd opened_;
  std::list<Followed> followed_;
  std::map<sys::Path, sys::Stat> accepted_;
  sys::Fd turn_;
  bool has_swapped_ = false;
  std::set<sys::Path> taken_apart_;
  sys::Paths link_targets_;  // Of links that stay, and yet to be held.
  bool is_live_ = true;
};

// What is said of a new one.
std::string appeared(const sys::Path& path);

}  // namespace hutch::changes
