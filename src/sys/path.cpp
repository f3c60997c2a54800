#include "sys/path.h"

#include "sys/text.h"

namespace hutch::sys {

std::string join_path(std::string_view directory, std::string_view path) {
  if (path.starts_with('/') || directory.empty()) return std::string(path);
  std::string result(directory);
  if (!result.ends_with('/')) result += '/';
  result += path;
  return result;
}

std::string normal_path(std::string_view absolute) {
  Strings kept;
  for (auto& part : split(absolute, '/')) {
    if (part == "..") {
      if (!kept.empty()) kept.pop_back();
    } else if (part != ".") {
      kept.push_back(std::move(part));
    }
  }
  return "/" + join(kept, "/");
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

std::string descriptor_path(int fd) { return "/proc/self/fd/" + std::to_string(fd); }

}  // namespace hutch::sys
