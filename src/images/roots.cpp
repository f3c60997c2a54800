#include "images/roots.h"

#include <dirent.h>
#include <sys/file.h>

#include "images/id_maps.h"
#include "plan/names.h"
#include "plan/state_paths.h"
#include "sys/error.h"
#include "sys/files.h"
#include "sys/walk.h"

namespace hutch::images {
namespace {

void remove_with_all_ids(const sys::Path& directory, const std::optional<plan::SubordinateIds>& ids) {
  with_all_ids(ids, "remove " + directory.text(), [&] { sys::remove_tree(directory); });
}

// As root of a fully mapped namespace. A container's older files keep their owners.
bool take_back(int parent, const std::string& name, int64_t since, const plan::SubordinateIds& ids) {
  constexpr uint32_t unmapped = 65534;
  bool is_whole = true;
  const auto visit = [&](const sys::Found& found) {
    const sys::Stat& status = found.status;
    const bool is_given = (status.st_uid != 0 && status.st_uid <= ids.users.count) ||
                          (status.st_gid != 0 && status.st_gid <= ids.groups.count);
    if (is_given && sys::nanoseconds(status.st_ctim) >= since &&
        ::fchownat(found.parent, found.name.c_str(), 0, 0, AT_SYMLINK_NOFOLLOW) == -1)
      is_whole &= status.st_uid == unmapped || status.st_gid == unmapped;
    is_whole &= !found.is_too_deep;
    return true;
  };
  sys::Walker{.visit = visit, .miss = [](const std::string&, bool) {}}.walk(parent, name, ".");
  return is_whole;
}

}  // namespace

sys::Fd try_lock(const sys::Path& directory, int how) {
  sys::Fd lock = sys::try_open(AT_FDCWD, directory, O_RDONLY | O_DIRECTORY);
  if (!lock || sys::attempt(::flock, lock.get(), how) != 0) return {};
  // Its last holder may have removed it.
  const auto present = sys::try_lstat(directory.text() + "/.");
  return present && present->st_ino == sys::stat_of(lock.get()).st_ino ? std::move(lock) : sys::Fd();
}

RootHold::RootHold(const plan::Plan& plan) : began_(sys::now_nanoseconds(CLOCK_REALTIME_COARSE)) {
  if (!plan.image) return;
  const plan::Image& image = *plan.image;
  // A draft has none of the project's changes, and its own lock keeps a second root out of its own.
  if (plan.process.is_root && !image.changes.empty()) {
    sys::make_directories(image.changes / "work");
    sys::make_directories(image.changes / "upper", 0755);
    const sys::Fd turn = sys::lock_directory(image.changes.parent());  // A draft that starts tries the lock too.
    if (!locks_.emplace_back(try_lock(image.changes / "work", LOCK_EX | LOCK_NB))) {
      throw sys::Error(
          "another run is root in this project's image; use `hutch exec` to join it, add --draft for a root of your "
          "own, leave out --root, or wait");
    }
    // It is / for every user, whatever the umask. Its change time also tells drafts that their copy is out of date.
    ::chmod((image.changes / "upper").c_str(), 0755);
  }
  for (const auto& directory : {image.stored, image.changes}) {
    if (!directory.empty() && !locks_.emplace_back(try_lock(directory, LOCK_SH | LOCK_NB)))
      throw sys::Error("the image or its changes are being removed; try again");
  }
}

bool RootHold::give_back(const plan::Plan& plan, const sys::Fd& held_copies) const {
  if (!plan.process.other_ids) return true;
  const plan::SubordinateIds& ids = *plan.process.other_ids;
  // A sandbox that has its state to itself is root again the next time, and needs the owners.
  const bool keeps_owners =
      !plan.kept_state.is_within(plan::project_state_directory(plan.state_directory, plan.project));
  return run_fully_mapped(ids, [&] {
           bool is_whole = !held_copies || take_back(held_copies.get(), ".", began_, ids);
           for (const auto& step : plan.view.steps) {
             const bool is_hosts =
                 (step.kind == plan::MountStep::Kind::bind || step.kind == plan::MountStep::Kind::overlay) &&
                 step.purpose != plan::Purpose::images && !(keeps_owners && step.purpose == plan::Purpose::state);
             const sys::Fd parent =
                 is_hosts && !step.read_only ? sys::try_open_exact(step.source.parent(), O_PATH) : sys::Fd();
             if (parent) is_whole &= take_back(parent.get(), step.source.name(), began_, ids);
           }
           return is_whole ? 0 : 1;
         }) == 0;
}

Staging::Staging(const sys::Path& store, std::optional<plan::SubordinateIds> ids)
    : path(store / ("." + plan::generate_name("new"))), ids_(std::move(ids)) {
  sys::make_directories(store);
  sweep_leftovers(store, ids_);
  const sys::Fd turn = sys::lock_directory(store);
  sys::make_directories(path);
  lock_ = try_lock(path, LOCK_EX | LOCK_NB);
}

Staging::~Staging() {
  try {
    remove_with_all_ids(path, ids_);
  } catch (const std::exception& error) {
    sys::tell(error.what());
  }
}

sys::Path move_aside(const sys::Path& directory) {
  sys::Path aside = directory.parent() / ("." + plan::generate_name("old"));
  sys::must("remove " + directory.text(), ::rename, directory.c_str(), aside.c_str());
  return aside;
}

bool remove_unless_held(const sys::Path& directory, const std::optional<plan::SubordinateIds>& ids) {
  const sys::Fd lock = try_lock(directory, LOCK_EX | LOCK_NB);
  if (!lock) return !sys::try_lstat(directory);
  remove_with_all_ids(move_aside(directory), ids);
  return true;
}

void sweep_leftovers(const sys::Path& folder, const std::optional<plan::SubordinateIds>& ids) {
  if (!sys::try_lstat(folder)) return;
  const sys::Fd turn = sys::lock_directory(folder);
  for (const auto& entry : sys::list_directory(folder)) {
    const sys::Fd lock = entry.name.starts_with('.') ? try_lock(folder / entry.name, LOCK_EX | LOCK_NB) : sys::Fd();
    if (lock) remove_with_all_ids(folder / entry.name, ids);
  }
}

}  // namespace hutch::images
