#include "changes/watch/contents.h"

#include "sys/error.h"
#include "sys/walk.h"

namespace hutch::changes {
namespace {

constexpr size_t most_held_entries = 2000;
constexpr size_t most_held_bytes = 32 * sys::mebibyte;

std::string bytes_of(const sys::Fd& file) {
  const sys::Stat status = sys::stat_of(file.get());
  if (S_ISLNK(status.st_mode)) return sys::read_link("", file.get()).value_or("");
  return S_ISREG(status.st_mode) ? sys::read_from_start(file, most_held_bytes) : "";
}

bool has_writer(int file) {
  if (::fcntl(file, F_SETLEASE, F_RDLCK) != 0) return errno == EAGAIN;
  ::fcntl(file, F_SETLEASE, F_UNLCK);
  return false;
}

sys::Fd open_to_read(int parent, const std::string& name) {
  const mode_t mode = sys::try_lstat(name, parent).value_or(sys::Stat{}).st_mode;
  return sys::open_exact(name, S_ISREG(mode) ? O_RDONLY | O_NONBLOCK | O_NOCTTY : O_PATH | O_NOFOLLOW, 0, parent);
}

sys::Fd make_folder_in(int top, const std::string& path) {
  if (path == ".") return sys::duplicate(top);
  const sys::Fd parent = make_folder_in(top, sys::parent_path(path));
  ::mkdirat(parent.get(), sys::base_name(path).c_str(), 0777);
  return sys::open_exact(sys::base_name(path), O_PATH | O_DIRECTORY, 0, parent.get());
}

void overwrite_with(int file, const FileText& text) {
  sys::must("write a file", ::lseek, file, 0, SEEK_SET);
  sys::write_all(file, text.bytes);
  sys::must("write a file", ::ftruncate, file, text.bytes.size());
  ::fchmod(file, text.status.st_mode & 01777);
  ::futimens(file, std::array{text.status.st_atim, text.status.st_mtim}.data());
}

}  // namespace

ContentReader::ContentReader(const KnownView& view, int parent, const std::string& name) : view_(&view) {
  reopen(parent, name);
}

void ContentReader::reopen(int parent, const std::string& name) {
  top_ = open_to_read(parent, name);
  has_met_concealed |= view_->is_concealed(parent, name, sys::stat_of(top_.get()));
  if (has_met_concealed && !S_ISDIR(sys::stat_of(top_.get()).st_mode)) top_.reset();
}

Contents ContentReader::read_changes() {
  if (!top_) return {};
  Contents changes;
  std::map<std::string, Version> now;
  size_t bytes = 0;
  // A second write within the clock's tick would leave no trace in the times, so a recent file is compared by its
  // bytes.
  const int64_t recently = sys::now_nanoseconds() - 20'000'000;
  const auto note = [&](const std::string& path, const sys::Stat& status, const std::function<sys::Fd()>& open) {
    bytes += S_ISREG(status.st_mode) ? status.st_size : 0;
    if (bytes > most_held_bytes || now.size() > most_held_entries) sys::fail("hold " + path, EFBIG);
    const auto old = seen_.find(path);
    Version& version = now[path] = {status, 0, sys::nanoseconds(status.st_ctim) > recently};
    const bool is_same = old != seen_.end() && sys::is_same_version(old->second.status, status);
    if (old != seen_.end()) version.hash = old->second.hash;
    if (S_ISDIR(status.st_mode) ? old != seen_.end() && S_ISDIR(old->second.status.st_mode)
                                : is_same && !old->second.is_recent)
      return;
    const sys::Fd file = open();
    has_met_writer |= S_ISREG(status.st_mode) && !plan::marks_absence(status.st_mode) && has_writer(file.get());
    FileText text{status, bytes_of(file)};
    version.hash = std::hash<std::string>()(text.bytes);
    if (old == seen_.end() || old->second.hash != version.hash || old->second.status.st_mode != status.st_mode)
      changes[path] = std::move(text);
  };
  if (const sys::Stat status = sys::stat_of(top_.get()); !S_ISDIR(status.st_mode)) {
    note(".", status, [&] { return sys::duplicate(top_.get()); });
  } else if (status.st_nlink > 0) {
    const auto visit = [&](const sys::Found& found) {
      if (found.is_too_deep) sys::fail("hold a folder", EFBIG);
      const bool is_concealed = view_->is_concealed(found.parent, found.name, found.status);
      has_met_concealed |= is_concealed;
      if (!is_concealed) note(found.path, found.status, [&] { return open_to_read(found.parent, found.name); });
      return !is_concealed;
    };
    sys::Walker{.visit = visit}.walk(top_.get(), ".", ".");
  } else {
    return {};  // It was moved to another file system.
  }
  for (const auto& [path, version] : seen_) {
    if (!now.contains(path)) changes[path] = {};
  }
  seen_ = std::move(now);
  return changes;
}

Strings ContentReader::folders() const {
  Strings paths;
  for (const auto& [path, version] : seen_) {
    if (S_ISDIR(version.status.st_mode)) paths.push_back(path);
  }
  return paths;
}

void write_text(int top, const std::string& path, const FileText& text) {
  const mode_t mode = text.status.st_mode;
  if (S_ISDIR(mode)) {
    make_folder_in(top, path);
  } else if (path == ".") {
    if (S_ISREG(mode)) overwrite_with(top, text);
  } else if (const sys::Fd parent = mode == 0 ? sys::try_open_exact(sys::parent_path(path), O_PATH | O_DIRECTORY, top)
                                              : make_folder_in(top, sys::parent_path(path))) {
    const std::string name = sys::base_name(path);
    sys::remove_tree(name, parent.get());
    if (S_ISLNK(mode)) sys::must("make a link", ::symlinkat, text.bytes.c_str(), parent.get(), name.c_str());
    if (S_ISREG(mode))
      overwrite_with(sys::open_exact(name, O_WRONLY | O_CREAT | O_EXCL, 0600, parent.get()).get(), text);
  }
}

}  // namespace hutch::changes
