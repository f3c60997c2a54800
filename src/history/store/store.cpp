#include "history/store/store.h"

#include <sys/file.h>

#include "plan/names.h"
#include "plan/state_paths.h"
#include "sys/error.h"

namespace hutch::history {
namespace {

std::string boot_id() {
  return std::string(sys::trim(sys::try_read_file("/proc/sys/kernel/random/boot_id").value_or("unknown")));
}

std::string cache_file(const Store& store, Store::Cache kind) {
  return store.directory + (kind == Store::Cache::checkpoint ? "/last-checkpoint" : "/last-base");
}

}  // namespace

std::string Store::directory_of(const sys::Path& state_directory, const std::string& project) {
  return plan::project_state_directory(state_directory, sys::Path(project)) / "checkpoints";
}

Store::Store(const sys::Path& state_directory, const std::string& project)
    : state_directory(state_directory), directory(directory_of(state_directory, project)) {
  sys::make_directories(objects.directory());
  lock_ = sys::open_file(directory, O_RDONLY | O_DIRECTORY);
  if (!sys::list_directory(objects.unnamed()).empty() && try_alone()) sys::remove_tree(objects.unnamed());
  share();
}

bool Store::try_alone() {
  if (sys::attempt(::flock, lock_.get(), LOCK_EX | LOCK_NB) == 0) return true;
  share();  // A conversion that fails has given up the old lock.
  return false;
}

void Store::share() { sys::must("lock " + directory, ::flock, lock_.get(), LOCK_SH); }

// Each writer appends a line to the file, so none needs a lock.
uint64_t Store::usage() const {
  uint64_t bytes = objects.added_bytes - noted_bytes_;
  for (const auto& line : sys::split(sys::try_read_file(directory + "/usage", SIZE_MAX).value_or(""), '\n'))
    bytes += sys::parse_number<uint64_t>(line).value_or(0);
  return bytes;
}

void Store::note_usage() {
  if (objects.added_bytes == noted_bytes_) return;
  const sys::Fd file = sys::open_file(directory + "/usage", O_WRONLY | O_CREAT | O_APPEND, 0600);
  sys::write_all(file.get(), sys::format("\n{}", objects.added_bytes - noted_bytes_));
  noted_bytes_ = objects.added_bytes;
}

void Store::reset_usage(uint64_t bytes) {
  noted_bytes_ = objects.added_bytes;
  sys::remove_tree(directory + "/usage");
  if (bytes != 0) sys::replace_file(directory + "/usage", std::to_string(bytes), false);
}

Store::Cached Store::cached(Cache kind) const {
  const std::string file = cache_file(*this, kind);
  const Strings words = sys::split(sys::try_read_file(file).value_or(""), ' ');
  if (words.size() != 2) return {};
  return {words[0], words[1] == boot_id(), sys::nanoseconds(sys::try_lstat(file).value_or(sys::Stat{}).st_mtim)};
}

void Store::set_cached(Cache kind, const ObjectId& tree) const {
  const std::string file = cache_file(*this, kind);
  // A reader that finds it missing or short only has more to do.
  ::unlink(file.c_str());
  if (const sys::Fd made =
          tree.empty() ? sys::Fd() : sys::try_open(AT_FDCWD, file, O_WRONLY | O_CREAT | O_EXCL, 0, 0600))
    sys::write_all(made.get(), tree + " " + boot_id());
}

void Store::note_draft(const std::string& name) const { sys::make_directories(drafts() + "/" + name); }

void keep_spare_room(const std::string& directory, int64_t bytes) {
  const sys::Fd file = sys::open_file(directory + "/spare", O_WRONLY | O_CREAT, 0600);
  sys::attempt(::fallocate, file.get(), 0, 0, bytes);
}

void with_spare_room(const std::string& directory, const std::function<void()>& work) {
  const std::string spare = directory + "/spare";
  for (;;) {
    try {
      work();
      return;
    } catch (const sys::Error& error) {
      // A piece at a time, so that the next record finds some too.
      const off_t size = is_full_disk(error.code()) ? sys::try_lstat(spare).value_or(sys::Stat{}).st_size : 0;
      if (size == 0 || ::truncate(spare.c_str(), std::max<off_t>(size - 32768, 0)) != 0) throw;
    }
  }
}

}  // namespace hutch::history
