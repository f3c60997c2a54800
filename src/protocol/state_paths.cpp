#include "protocol/state_paths.h"

#include "sys/text.h"

namespace hutch::protocol {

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

std::string project_state_directory(const std::string& state_directory, const std::string& project) {
  return state_directory + "/v1/projects/" + encode_as_path(project);
}

std::string drafts_directory(const std::string& state_directory) { return state_directory + "/v1/drafts"; }

}  // namespace hutch::protocol
