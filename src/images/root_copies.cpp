#include "images/root_copies.h"

#include <sys/file.h>

#include <algorithm>
#include <unordered_set>

#include "images/at_rest.h"
#include "plan/names.h"
#include "sys/copy.h"
#include "sys/error.h"
#include "sys/walk.h"

namespace hutch::images {
namespace {

struct RootSource {
  std::string changes;
  std::string version;  // Empty if a run was root at the time.
  int64_t began = 0;    // The copy has all that is older.
};

RootSource source_of(const sys::Path& copy) {
  Strings parts = sys::split(sys::try_read_file(copy / "source").value_or(""), '\0');
  parts.resize(3);
  return {.changes = parts[0], .version = parts[2], .began = sys::parse_number<int64_t>(parts[1]).value_or(0)};
}

void set_source(const sys::Path& copy, const RootSource& source) {
  sys::replace_file(copy / "source", source.changes + '\0' + std::to_string(source.began) + '\0' + source.version,
                    false);
}

// Most runs that are root install nothing. The top's own change time says only that there was one.
bool is_still_as_copied(const sys::Path& upper, const sys::Path& copy, int64_t began) {
  bool is_same = std::ranges::equal(sys::list_directory(upper), sys::list_directory(copy / "upper"), {},
                                    &sys::DirectoryEntry::name, &sys::DirectoryEntry::name);
  const auto visit = [&](const sys::Found& found) {
    is_same &= !found.is_too_deep && (found.path == "." || sys::nanoseconds(found.status.st_ctim) < began);
    return is_same;
  };
  sys::Walker{.visit = visit}.walk(AT_FDCWD, upper, ".");
  return is_same;
}

std::string stamp_of(const sys::Stat& status) {
  return sys::format("{} {}", status.st_ino, sys::nanoseconds(status.st_ctim));
}

// Each run that is root sets the mode of `upper`, and so its change time.
std::string version_of_root(const sys::Path& changes) {
  const sys::Fd turn = sys::lock_directory(changes.parent());
  const sys::Fd work = sys::try_open(AT_FDCWD, changes / "work", O_RDONLY | O_DIRECTORY);
  const auto upper = sys::try_lstat(changes / "upper");
  return !upper || (work && sys::attempt(::flock, work.get(), LOCK_SH | LOCK_NB) == -1) ? "" : stamp_of(*upper);
}

void write_root_copy(const sys::Path& upper, const sys::Path& copy, const sys::Path& earlier) {
  const Strings listed =
      sys::split(earlier.empty() ? "" : sys::try_read_file(earlier / "files", SIZE_MAX).value_or(""), '\0');
  const std::unordered_set<std::string_view> known(listed.begin(), listed.end());
  // A file that is written again in the same tick keeps its time.
  const int64_t settled = sys::now_nanoseconds(CLOCK_REALTIME_COARSE);
  std::string files;
  const auto take_earlier = [&](const std::string& path) {
    const auto status = sys::try_lstat(upper / path);
    if (!status || !S_ISREG(status->st_mode) || sys::nanoseconds(status->st_ctim) >= settled) return false;
    const std::string line = sys::format("{} {}", stamp_of(*status), path);
    files += line + '\0';
    // A live run can put a link in the way at any moment, so the earlier copy may not be what its list says.
    const sys::Fd folder =
        known.contains(line) ? sys::try_open_exact((earlier / "upper" / path).parent(), O_PATH) : sys::Fd();
    return folder &&
           ::linkat(folder.get(), sys::base_name(path).c_str(), AT_FDCWD, (copy / "upper" / path).c_str(), 0) == 0;
  };
  sys::remove_tree(copy);
  sys::make_directories(copy);
  sys::copy_tree(AT_FDCWD, upper, AT_FDCWD, copy / "upper", {.keeps_owners = true, .skips = take_earlier});
  sys::replace_file(copy / "files", files, false);
}

}  // namespace

// Drafts can't lie on the project's own folder, which later runs go on writing in place.
RootCopy copy_root(const sys::Path& changes, const SharedLayers& shared) {
  const sys::Path upper = changes / "upper";
  const sys::Fd against_removal = sys::try_open(AT_FDCWD, changes, O_RDONLY | O_DIRECTORY);
  if (against_removal) sys::must("lock " + changes.text(), ::flock, against_removal.get(), LOCK_SH);
  if (sys::list_directory(upper).empty()) return {};
  sys::Path latest;
  for (const auto& entry : sys::list_directory(shared.roots)) {
    if (source_of(shared.roots / entry.name).changes == changes.text()) latest = shared.roots / entry.name;
  }
  std::string version = version_of_root(changes);
  const RootSource known = latest.empty() ? RootSource{} : source_of(latest);
  if (!version.empty() && known.version == version) return {.directory = latest};
  // A live run can write through a mapping and move no time.
  if (!version.empty() && !known.version.empty() && is_still_as_copied(upper, latest, known.began)) {
    set_source(latest, {changes, version, known.began});
    return {.directory = latest};
  }

  const int64_t began = sys::now_nanoseconds(CLOCK_REALTIME_COARSE);
  RootCopy copy{.directory = shared.roots / plan::generate_name("root"), .is_new = true};
  const auto write = [&] { write_root_copy(upper, copy.directory, latest); };
  if (!version.empty()) write();
  if (version.empty() || version != version_of_root(changes)) {
    version.clear();
    copy.unsettled = copy_at_rest({.top = upper}, write);
    if (copy.unsettled) write();
  }
  // Or a power failure would leave every later draft with files that are cut short.
  sys::must("keep " + copy.directory.text(), ::syncfs, sys::open_file(copy.directory, O_RDONLY).get());
  if (!latest.empty()) sys::remove_tree(latest / "source");
  set_source(copy.directory, {changes, version, began});
  return copy;
}

void remove_unless_latest(const sys::Path& copy) {
  if (const std::string changes = source_of(copy).changes; !changes.empty() && sys::try_lstat(changes)) return;
  sys::remove_tree(copy / "source");
  sys::remove_tree(copy);
}

}  // namespace hutch::images
