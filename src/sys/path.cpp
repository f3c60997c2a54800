#include "sys/path.h"

#include <algorithm>

#include "sys/text.h"

namespace hutch::sys {

std::string join_path(std::string_view directory, std::string_view path) {
  if (path.starts_with('/') || directory.empty()) return std::string(path);
  std::string result;
  result.reserve(directory.size() + 1 + path.size());
  result = directory;
  if (!result.ends_with('/')) result += '/';
  result += path;
  return result;
}

std::string normal_path(std::string_view absolute) {
  std::string normal;
  normal.reserve(absolute.size());
  while (!absolute.empty()) {
    const std::string_view part = absolute.substr(0, absolute.find('/'));
    absolute.remove_prefix(std::min(part.size() + 1, absolute.size()));
    if (part == "..") {
      normal.resize(normal.empty() ? 0 : normal.rfind('/'));
    } else if (!part.empty() && part != ".") {
      (normal += '/') += part;
    }
  }
  return normal.empty() ? "/" : normal;
}

Path Path::operator/(std::string_view other) const {
  Path joined;
  joined.text_ = join_path(text_, other);
  const bool is_one_name =
      !empty() && other.find('/') == std::string_view::npos && other.find_first_not_of('.') != std::string_view::npos;
  if (!is_one_name) joined.text_ = normal_path(joined.text_);
  return joined;
}

Path Path::parent() const {
  Path above;
  above.text_ = text_.substr(0, std::max<size_t>(text_.rfind('/'), 1));
  return above;
}

std::string parent_path(std::string_view path) {
  const size_t slash = path.rfind('/');
  if (slash == std::string_view::npos) return ".";
  return std::string(path.substr(0, slash == 0 ? 1 : slash));
}

std::string base_name(std::string_view path) { return std::string(path.substr(path.rfind('/') + 1)); }

bool is_within(std::string_view path, std::string_view directory) {
  if (directory.empty() || !path.starts_with(directory)) return false;
  return path.size() == directory.size() || directory == "/" || path[directory.size()] == '/';
}

std::string relative_path(std::string_view path, std::string_view directory) {
  if (path == directory) return ".";
  return std::string(path.substr(directory == "/" ? 1 : directory.size() + 1));
}

std::string shell_path(const Path& path, const Path& home) {
  if (home.is_root() || !path.is_within(home)) return shell_word(path);
  return path == home ? "~" : "~/" + shell_word(relative_path(path, home));
}

std::string descriptor_path(int fd) { return "/proc/self/fd/" + std::to_string(fd); }

}  // namespace hutch::sys
