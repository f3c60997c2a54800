#include "history/version.h"

#include <algorithm>

#include "git/index.h"
#include "sys/error.h"

namespace hutch::history {

bool is_git_object(const std::string& path) {
  if (!is_git_data(path)) return false;
  const Strings parts = sys::split(path, '/');
  const auto is_hex = [](std::string_view name) {
    return name.find_first_not_of("0123456789abcdef") == std::string::npos;
  };
  const auto at = [&](size_t from_end) { return from_end < parts.size() ? parts[parts.size() - 1 - from_end] : ""; };
  const bool is_named_by_hash = at(0).size() >= 38 && is_hex(at(0)) && at(1).size() == 2;
  return (at(2) == "objects" && (is_named_by_hash || (at(1) == "pack" && at(0).starts_with("pack-")))) ||
         (at(3) == "objects" && at(4) == "lfs" && is_named_by_hash);
}

Version Version::of(const std::string& path, const struct stat& status) {
  return {.mode = status.st_mode,
          .size = status.st_size,
          .file = S_ISREG(status.st_mode) ? path : "",
          .target = S_ISLNK(status.st_mode) ? sys::read_link(path).value_or("") : ""};
}

std::string Version::text() const {
  if (file.empty()) return target;
  const sys::Fd opened = sys::open_exact(file, O_RDONLY | O_NONBLOCK);
  // A live draft's file may be growing.
  return sys::read_all(opened.get(), size + most_merged_bytes, file);
}

bool Version::is_binary() const {
  constexpr size_t bytes_that_git_looks_at = 8000;
  return !file.empty() &&
         sys::HostFiles().read_part(sys::Path(file), 0, bytes_that_git_looks_at).find('\0') != std::string::npos;
}

bool is_equivalent(const std::string& path, const Version& one, const Version& other) {
  if (one.is_lost() || other.is_lost()) return false;
  if (S_ISREG(one.mode) && S_ISREG(other.mode) && is_git_data(path) && path.ends_with("/index")) {
    const sys::HostFiles files;
    if (git::has_same_entries(files, sys::Path(one.file), sys::Path(other.file))) return true;
  }
  if (one.mode != other.mode || !S_ISREG(one.mode)) return one.mode == other.mode && one.target == other.target;
  if (one.size != other.size) return false;
  const sys::Fd a = sys::try_open_exact(one.file, O_RDONLY | O_NONBLOCK);
  const sys::Fd b = sys::try_open_exact(other.file, O_RDONLY | O_NONBLOCK);
  return a && b && sys::same_bytes(a.get(), b.get());
}

}  // namespace hutch::history
