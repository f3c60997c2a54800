#include "plan/state_paths.h"

#include "sys/text.h"

namespace hutch::plan {

std::string encode_as_path(std::string_view text) {
  constexpr size_t piece_bytes = 200;  // File names end at 255.
  std::string path;

  for (const char c : text) {
    if (path.size() - (path.rfind('/') + 1) >= piece_bytes) path += "%/";
    if (c == '%' || c == '+') {
      path += c == '%' ? "%25" : "%2B";
    } else {
      path += c == '/' ? '+' : c;
    }
  }
  return path;
}

std::string decode_from_path(std::string_view path) {
  std::string text;
  while (!path.empty()) {
    size_t used = 1;
    if (path.starts_with("%/")) {
      used = 2;
    } else if (path.starts_with("%25") || path.starts_with("%2B")) {
      text += path[2] == '5' ? '%' : '+';
      used = 3;
    } else {
      text += path[0] == '+' ? '/' : path[0];
    }
    path.remove_prefix(used);
  }
  return text;
}

sys::Path project_state_directory(const sys::Path& state_directory, const sys::Path& project) {
  return state_directory / "v1/projects" / encode_as_path(project);
}

sys::Path base_state_directory(const sys::Path& kept, const std::string& base) {
  return kept / "state" / encode_as_path("@" + base);
}

sys::Path drafts_directory(const sys::Path& state_directory) { return state_directory / "v1/drafts"; }

sys::Path writable_records(const sys::Path& state_directory) { return state_directory / "v1/writable"; }

sys::Path images_directory(const sys::Path& state_directory) { return state_directory / "v1/images"; }

sys::Path root_changes_directory(const sys::Path& kept) { return kept / "roots"; }

sys::Path login_directory(const sys::Path& state_directory, const std::string& name) {
  return state_directory / "v1/logins" / name;
}

sys::Path remotes_record(const sys::Path& state_directory, const sys::Path& git_directory) {
  return state_directory / "v1/remotes" / encode_as_path(git_directory);
}

}  // namespace hutch::plan
