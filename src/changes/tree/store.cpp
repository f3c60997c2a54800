#include "changes/tree/store.h"

#include <sys/file.h>

#include "plan/state_paths.h"
#include "sys/error.h"
#include "sys/format.h"
#include "sys/text.h"

namespace hutch::changes {

ContentStore::ContentStore(const sys::Path& state_directory, const std::string& project)
    : state_directory(state_directory),
      project(project),
      directory(plan::checkpoints_directory(state_directory, sys::Path(project))) {
  sys::make_directories(objects.directory());
  lock_ = sys::open_file(directory, O_RDONLY | O_DIRECTORY);
  if (!sys::list_directory(objects.unnamed()).empty() && try_alone()) sys::remove_tree(objects.unnamed());
  share();
}

bool ContentStore::try_alone() {
  objects.close_packs();
  if (sys::attempt(::flock, lock_.get(), LOCK_EX | LOCK_NB) == 0) return true;
  share();  // A conversion that fails has given up the old lock.
  return false;
}

void ContentStore::share() {
  objects.close_packs();  // Between two locks, another process may collect.
  sys::must("lock " + directory, ::flock, lock_.get(), LOCK_SH);
}

// Each writer appends a line to the file, so none needs a lock.
uint64_t ContentStore::usage() const {
  uint64_t bytes = objects.added_bytes - noted_bytes_;
  for (const auto& line : sys::split(sys::try_read_file(directory + "/usage", SIZE_MAX).value_or(""), '\n'))
    bytes += sys::parse_number<uint64_t>(line).value_or(0);
  return bytes;
}

void ContentStore::note_usage() try {
  const uint64_t added = objects.added_bytes;
  if (added == noted_bytes_) return;
  const sys::Fd file = sys::open_file(directory + "/usage", O_WRONLY | O_CREAT | O_APPEND, 0600);
  sys::write_all(file.get(), sys::format("\n{}", added - noted_bytes_));
  noted_bytes_ = added;
} catch (const sys::Error& error) {
  if (!is_full_disk(error.code())) throw;  // The next collection counts anew.
}

void ContentStore::note_much_usage() {
  if (objects.added_bytes - noted_bytes_ >= 16 * sys::mebibyte) note_usage();
}

void ContentStore::reset_usage(uint64_t bytes) {
  noted_bytes_ = objects.added_bytes;
  sys::remove_tree(directory + "/usage");
  if (bytes != 0) sys::replace_file(directory + "/usage", std::to_string(bytes), false);
}

ContentStore::Cached ContentStore::cached() const {
  const std::string file = directory + "/last-checkpoint";
  const Strings words = sys::split(sys::try_read_file(file).value_or(""), ' ');
  const auto status = sys::try_lstat(file);
  if (words.size() != 2 || !status) return {};
  return {words[0], words[1] == boot_id(), sys::nanoseconds(status->st_mtim)};
}

void ContentStore::set_cached(const ObjectId& tree) const {
  const std::string file = directory + "/last-checkpoint";
  // A reader that finds it missing or short only has more to do.
  ::unlink(file.c_str());
  const std::string text = tree + " " + boot_id();
  if (const sys::Fd made =
          tree.empty() ? sys::Fd() : sys::try_open(AT_FDCWD, file, O_WRONLY | O_CREAT | O_EXCL, 0, 0600))
    sys::attempt(::write, made.get(), text.data(), text.size());
}

void ContentStore::note_draft(const std::string& name) const { sys::make_directories(drafts() + "/" + name); }

std::string ContentStore::place_of(const Entry& entry) const {
  if (!entry.is_regular() || !entry.has_object()) return entry.file;
  std::string place = objects.path_of(entry.content);
  if (entry.gap == Gap::none) return place;
  const auto linked = sys::try_lstat(place);
  const bool is_as_it_was =
      linked && linked->st_size == entry.size && sys::nanoseconds(linked->st_mtim) == entry.modified;
  return is_as_it_was ? place : "";
}

sys::Fd ContentStore::open(const Entry& entry) const {
  if (const auto bytes = unpack(entry)) return sys::memory_file(*bytes);
  const std::string place = place_of(entry);
  sys::Fd file = place.empty() ? sys::Fd() : sys::try_open_exact(place, O_RDONLY | O_NONBLOCK | O_NOCTTY);
  if (!file && !place.empty() && errno != ENOENT && errno != ENOTDIR && errno != ELOOP) sys::fail("read " + place);
  return file && S_ISREG(sys::stat_of(file.get()).st_mode) ? std::move(file) : sys::Fd();
}

std::string ContentStore::text_of(const Entry& entry, size_t limit) const {
  if (S_ISLNK(entry.mode)) return entry.content;
  const sys::Fd file = open(entry);
  return file ? sys::read_all(file.get(), limit, entry.file.empty() ? entry.name : entry.file) : "";
}

bool ContentStore::is_binary(const Entry& entry) const {
  constexpr int64_t bytes_that_git_looks_at = 8000;
  bool has_nul = false;
  if (const sys::Fd file = open(entry)) {
    for_each_block(file.get(), bytes_that_git_looks_at,
                   [&](std::string_view block) { has_nul |= block.find('\0') != std::string_view::npos; });
  }
  return has_nul;
}

bool ContentStore::are_same(const Entry& one, const Entry& other) const {
  if (one.mode != other.mode || one.gap == Gap::too_deep || other.gap == Gap::too_deep) return false;
  if (!one.is_regular()) return one.is_directory() || one.content == other.content;
  if (one.size != other.size) return false;
  if (one.gap == Gap::none && other.gap == Gap::none && one.has_object() && other.has_object())
    return one.content == other.content;
  const bool has_copies = one.gap == Gap::none && other.gap == Gap::none;
  if (one.inode != 0 && one.is_untouched_since(other) &&
      (!has_copies || (one.changed != 0 && one.changed == other.changed)))
    return true;
  const sys::Fd a = open(one);
  const sys::Fd b = open(other);
  return a && b && sys::same_bytes(a.get(), b.get());
}

Entry ContentStore::add_text(std::string_view text, mode_t mode) {
  Entry entry{.mode = mode, .size = static_cast<int64_t>(text.size())};
  with_spare_room(directory, [&] { entry.content = objects.add_bytes(text); });
  return entry;
}

Entry ContentStore::add(Entry entry) {
  if (entry.file.empty()) return entry;
  const sys::Fd file = open(entry);
  if (!file) sys::fail("read " + entry.file, ENOENT);
  Hashed added = objects.add_file(file.get(), entry.size);
  entry.content = std::move(added.id);
  entry.size = added.size;
  entry.file.clear();
  return entry;
}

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
      const auto left = is_full_disk(error.code()) ? sys::try_lstat(spare) : std::nullopt;
      if (!left || left->st_size == 0 || ::truncate(spare.c_str(), std::max<off_t>(left->st_size - 32768, 0)) != 0)
        throw;
    }
  }
}

}  // namespace hutch::changes
