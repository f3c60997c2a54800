#include "history/trees.h"

#include <sys/xattr.h>
#include <unistd.h>

#include <map>
#include <set>

#include "sys/error.h"
#include "sys/files.h"
#include "sys/path.h"

namespace hutch::history {
namespace {

constexpr int deepest_tree = 400;

void copy_sparsely(int from, int to, off_t size) {
  for (off_t at = 0; at < size && (at = ::lseek(from, at, SEEK_DATA)) != -1;) {
    const off_t end = std::min(size, ::lseek(from, at, SEEK_HOLE));
    if (end <= at) break;
    for (off_t out = at; at < end;) {
      if (sys::must("copy a file", ::copy_file_range, from, &at, to, &out, end - at, 0) == 0) at = end;
    }
  }
  sys::must("copy a file", ::ftruncate, to, size);
}

// The owner first, since changing it clears the others.
void copy_attributes(int from, int to, const sys::Stat& status) {
  sys::must("copy an owner", ::fchown, to, status.st_uid, status.st_gid);
  std::string text(std::max<ssize_t>(::flistxattr(from, nullptr, 0), 0), '\0');
  if (!text.empty()) text.resize(std::max<ssize_t>(::flistxattr(from, text.data(), text.size()), 0));
  for (const auto& name : sys::split(text, '\0')) {
    std::string value(65536, '\0');
    const ssize_t size = ::fgetxattr(from, name.c_str(), value.data(), value.size());
    if (size >= 0 && ::fsetxattr(to, name.c_str(), value.data(), size, 0) == -1 && name.starts_with("user."))
      sys::fail("copy the attribute " + name);
  }
  sys::must("copy a mode", ::fchmod, to, status.st_mode & 07777);
  const std::array times{status.st_atim, status.st_mtim};
  sys::must("copy a time", ::futimens, to, times.data());
}

class TreeCopier {
 public:
  TreeCopier(int top, const std::function<bool(const std::string&)>& is_left_out)
      : top_(top), is_left_out_(is_left_out) {}

  void copy_folder(int from, int to, const std::string& prefix, int depth) {
    if (depth > deepest_tree)
      throw sys::Error(sys::format("folders are nested over {} deep; remove some", deepest_tree));
    for (const auto& entry : sys::list_directory(".", from)) {
      if (!is_left_out_(prefix + entry.name)) copy_one(from, to, prefix, entry.name, depth);
    }
    copy_attributes(from, to, sys::stat_of(from));
  }

 private:
  void copy_one(int from, int to, const std::string& prefix, const std::string& name, int depth) {
    const std::string action = "copy " + prefix + name;
    const sys::Fd entry = sys::try_open_exact(name, O_PATH | O_NOFOLLOW, from);
    if (!entry && errno == ENOENT) return;
    if (!entry) sys::fail(action);
    const sys::Stat status = sys::stat_of(entry.get());
    if (!S_ISDIR(status.st_mode) && !S_ISREG(status.st_mode)) {
      if (S_ISLNK(status.st_mode)) {
        sys::must(action, ::symlinkat, sys::read_link("", entry.get()).value_or("").c_str(), to, name.c_str());
      } else {
        sys::must(action, ::mknodat, to, name.c_str(), status.st_mode, status.st_rdev);
      }
      sys::must(action, ::fchownat, to, name.c_str(), status.st_uid, status.st_gid, AT_SYMLINK_NOFOLLOW);
      return;
    }
    const sys::Fd source = sys::open_file(sys::descriptor_path(entry.get()), O_RDONLY | O_NONBLOCK);
    if (S_ISDIR(status.st_mode)) {
      sys::must(action, ::mkdirat, to, name.c_str(), 0700);
      copy_folder(source.get(), sys::open_exact(name, O_RDONLY, 0, to).get(), prefix + name + "/", depth + 1);
      return;
    }
    if (status.st_nlink > 1) {
      const auto [first, is_new] = linked_.try_emplace(status.st_ino, prefix + name);
      if (!is_new && ::linkat(top_, first->second.c_str(), to, name.c_str(), 0) == 0) return;
    }
    const sys::Fd copy = sys::open_exact(name, O_WRONLY | O_CREAT | O_EXCL, 0600, to);
    copy_sparsely(source.get(), copy.get(), status.st_size);
    copy_attributes(source.get(), copy.get(), status);
  }

  int top_;
  const std::function<bool(const std::string&)>& is_left_out_;
  std::map<ino_t, std::string> linked_;
};

// False if it is too deep.
bool add_up(int parent, const std::string& name, int depth, std::set<ino_t>& linked, uint64_t& bytes) {
  const auto status = sys::try_lstat(name, parent);
  if (!status || (!S_ISDIR(status->st_mode) && status->st_nlink > 1 && !linked.insert(status->st_ino).second))
    return true;
  bytes += std::max<uint64_t>(status->st_blocks, 1) * 512;
  const sys::Fd folder =
      S_ISDIR(status->st_mode) ? sys::try_open_exact(name, O_RDONLY | O_DIRECTORY, parent) : sys::Fd();
  if (!folder) return true;
  for (const auto& entry : sys::list_directory(".", folder.get())) {
    if (depth > deepest_tree || !add_up(folder.get(), entry.name, depth + 1, linked, bytes)) return false;
  }
  return true;
}

}  // namespace

void copy_tree(const std::string& from, const std::string& to,
               const std::function<bool(const std::string&)>& is_left_out) {
  const sys::Fd source = sys::open_file(from, O_RDONLY | O_DIRECTORY);
  sys::must("make " + to, ::mkdir, to.c_str(), 0700);
  const sys::Fd top = sys::open_file(to, O_RDONLY | O_DIRECTORY);
  TreeCopier(top.get(), is_left_out).copy_folder(source.get(), top.get(), "", 0);
}

uint64_t measure_tree(const std::string& top) {
  std::set<ino_t> linked;
  uint64_t bytes = 0;
  return add_up(AT_FDCWD, top, 0, linked, bytes) ? bytes : uint64_t{1} << 56;
}

}  // namespace hutch::history
