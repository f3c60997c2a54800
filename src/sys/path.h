#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "sys/format.h"

// Paths as text. Nothing here looks at the file system.
namespace hutch::sys {

// `path` as seen from `directory`: an absolute one is returned as it is.
std::string join_path(std::string_view directory, std::string_view path);

// An absolute path without `.`, `..`, or doubled and trailing slashes.
std::string normal_path(std::string_view absolute);
std::string parent_path(std::string_view path);
std::string base_name(std::string_view path);

// True if `path` is `directory` or lies below it.
bool is_within(std::string_view path, std::string_view directory);

// What follows `directory` in a path within it; "." for the directory itself.
std::string relative_path(std::string_view path, std::string_view directory);

// The name under which this process can reopen a descriptor.
std::string descriptor_path(int fd);

// An absolute path in its one spelling, so that equal paths compare equal and an ancestor sorts
// before what it holds. The empty one stands for no path.
class Path {
 public:
  Path() = default;
  // `..` is taken as text. For a path that may hold links, FileTree::resolve is the way in.
  explicit Path(std::string_view absolute) : text_(normal_path(absolute)) {}

  operator const std::string&() const { return text_; }
  operator std::string_view() const { return text_; }
  [[nodiscard]] const std::string& text() const { return text_; }
  [[nodiscard]] const char* c_str() const { return text_.c_str(); }

  [[nodiscard]] bool empty() const { return text_.empty(); }
  [[nodiscard]] bool is_root() const { return text_.size() == 1; }
  [[nodiscard]] Path parent() const;
  [[nodiscard]] std::string name() const { return base_name(text_); }
  [[nodiscard]] bool is_within(const Path& directory) const { return sys::is_within(text_, directory.text_); }
  // The same place below `to` as this path has below `from`.
  [[nodiscard]] Path moved(const Path& from, const Path& to) const { return to / relative_path(text_, from.text_); }
  // An absolute `other` replaces this path.
  Path operator/(std::string_view other) const;

  auto operator<=>(const Path&) const = default;
  void fields(auto& each) { each(text_); }

 private:
  std::string text_;
};

using Paths = std::vector<Path>;

// One word for a shell, with `home` as `~`.
std::string shell_path(const Path& path, const Path& home);

}  // namespace hutch::sys

template <>
struct fmt::formatter<hutch::sys::Path> : formatter<string_view> {
  auto format(const hutch::sys::Path& path, format_context& context) const {
    return formatter<string_view>::format(path.text(), context);
  }
};
