#include "history/drafts/landing.h"

#include <ranges>

#include "history/copy.h"
#include "history/store/store.h"
#include "plan/names.h"
#include "sys/error.h"

namespace hutch::history {
namespace {

// A link costs no room, and the file is about to lose its other name.
bool keep_by_link(const Draft& draft, const Change& change, const std::string& copy) {
  const sys::Fd parent = sys::open_exact(sys::parent_path(draft.host_of(change.path)), O_PATH | O_DIRECTORY);
  return change.host->st_nlink == 1 &&
         ::linkat(parent.get(), sys::base_name(change.path).c_str(), AT_FDCWD, copy.c_str(), 0) == 0;
}

sys::Stat put(const Draft& draft, const Landing& landing, Lander& lander) {
  const Change& change = *landing.change;
  Version version = landing.instead.value_or(change.in_draft(draft));
  try {
    return lander.put(change.path, version, !landing.is_merged && !landing.is_partial);
  } catch (const sys::Error& error) {
    // The draft may have filled the disk that the project is on. Without the file, it shows the host's.
    const bool can_move = is_full_disk(error.code()) && S_ISREG(version.mode) && !landing.instead && !draft.is_live &&
                          !change.is_covered && change.drafted->st_nlink == 1 && change.drafted->st_uid == ::geteuid();
    const auto moved = can_move ? lander.move_in(change.path, version.file) : std::nullopt;
    if (!moved) throw;
    return *moved;
  }
}

void note(Draft& draft, const Landing& landing, const std::optional<sys::Stat>& on_host, int64_t tick) {
  const Change& change = *landing.change;
  Identity& identity = draft.identities.at(change.path);
  if (!landing.leaves_host) {
    const bool is_fresh = draft.is_live && on_host && (!change.host || identity.is_fresh);
    identity = Identity::of(on_host);
    identity.is_fresh = is_fresh;
    identity.base = landing.next_base;
    identity.in_conflict = landing.is_merged;
    // A directory's times change again as it fills.
    if (!on_host || !S_ISDIR(on_host->st_mode)) draft.applying.erase(change.path);
  }
  const int64_t changed = change.drafted ? sys::nanoseconds(change.drafted->st_ctim) : Identity::landed_removal;
  // A live draft could write the file again within the same tick.
  if (!landing.is_partial && !draft.holds() && (changed < tick || !draft.is_live)) identity.landed = changed;
}

}  // namespace

std::string keep_replaced(const Draft& draft, const std::vector<Landing>& landings) {
  constexpr size_t most_single_syncs = 100;
  const std::string top = sys::format("{}/replaced/{}", draft.directory, plan::generate_name("apply"));
  const bool syncs_each = landings.size() <= most_single_syncs;
  std::set<std::string> folders;
  for (const auto& landing : landings) {
    const Change& change = *landing.change;
    if (landing.leaves_host || !change.host || !Version{change.host->st_mode}.is_file()) continue;
    const std::string copy =
        top + "/" +
        (change.path.starts_with('/') ? ".git/" + sys::relative_path(change.path, draft.git_directory) : change.path);
    with_spare_room(draft.directory, [&] {
      if (!folders.contains(sys::parent_path(copy))) sys::make_directories(sys::parent_path(copy));
      folders.insert(sys::parent_path(copy));
      if (keep_by_link(draft, change, copy)) return;
      ::unlink(copy.c_str());
      copy_entry(AT_FDCWD, draft.host_of(change.path), AT_FDCWD, copy, syncs_each);
    });
  }
  for (const auto& folder : folders) {
    sys::must("save the replaced files", syncs_each ? ::fsync : ::syncfs, sys::open_file(folder, O_RDONLY).get());
    if (!syncs_each) break;
  }
  return folders.empty() ? "" : top;
}

void land(Draft& draft, const std::vector<Landing>& landings, Lander& lander, int64_t tick) {
  const auto removes = [](const Change& change) {
    return change.host && (!change.drafted || change.host_is_directory() != change.draft_is_directory());
  };
  // Git's objects are the first to come and the last to go, so that no ref ever names a missing one.
  const auto is_in_objects = [](const Change& change) {
    return is_git_data(change.path) && (change.path + "/").find("/objects/") != std::string::npos;
  };
  const auto remove_all = [&](bool is_last) {
    for (const auto& landing : std::views::reverse(landings)) {
      const Change& change = *landing.change;
      if (landing.leaves_host || !removes(change) || (is_in_objects(change) && !change.drafted) != is_last) continue;
      lander.remove(change.path, change.host_is_directory());
      if (!change.drafted) note(draft, landing, std::nullopt, tick);
    }
  };
  remove_all(false);
  for (const bool is_first : {true, false}) {
    for (const auto& landing : landings) {
      const Change& change = *landing.change;
      if ((change.draft_is_directory() || is_in_objects(change)) != is_first ||
          (!change.drafted && !landing.leaves_host))
        continue;
      note(draft, landing, landing.leaves_host ? std::nullopt : std::optional(put(draft, landing, lander)), tick);
    }
  }
  remove_all(true);
}

}  // namespace hutch::history
