#include "git/refs.h"

#include <algorithm>

#include "sys/text.h"

namespace hutch::git {
namespace {

constexpr size_t most_ref_bytes = 4096;

void add_loose_refs(const sys::FileTree& files, const sys::Path& common, const std::string& folder, Refs& refs) {
  for (const auto& entry : files.list(common / folder)) {
    const std::string name = folder + "/" + entry.name;
    if (!is_ref_name(name)) continue;
    if (entry.type == DT_DIR) {
      add_loose_refs(files, common, name, refs);
    } else if (std::string id = object_id_in(files.read(common / name, most_ref_bytes).value_or("")); !id.empty()) {
      refs[name] = std::move(id);
    }
  }
}

}  // namespace

bool is_ref_name(std::string_view name) {
  const auto has = [&](std::string_view piece) { return name.find(piece) != std::string_view::npos; };
  const auto is_banned = [](unsigned char c) {
    return c <= ' ' || std::string_view("\x7f~^:?*[\\").find(static_cast<char>(c)) != std::string_view::npos;
  };
  return name.starts_with("refs/") && name.size() < 1000 && std::ranges::none_of(name, is_banned) && !has("..") &&
         !has("//") && !has("/.") && !has("@{") && !has(".lock/") && !name.ends_with(".lock") && !name.ends_with('/') &&
         !name.ends_with('.');
}

std::string object_id_in(std::string_view text) {
  text = text.substr(0, text.find('\n'));
  const bool is_id =
      (text.size() == 40 || text.size() == 64) && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
  return is_id ? std::string(text) : "";
}

Refs parse_packed_refs(std::string_view text) {
  Refs refs;
  for (const auto& line : sys::split(text, '\n')) {
    const Strings words = sys::split(line, ' ');
    if (words.size() == 2 && is_ref_name(words[1]) && !object_id_in(words[0]).empty()) refs[words[1]] = words[0];
  }
  return refs;
}

Refs read_refs(const sys::FileTree& files, const sys::Path& common) {
  Refs refs = parse_packed_refs(files.read(common / "packed-refs", 256 * sys::mebibyte).value_or(""));
  add_loose_refs(files, common, "refs", refs);
  return refs;
}

std::vector<WorkTree> work_trees_of(const sys::FileTree& files, const sys::Path& common) {
  const auto line_of = [&](const sys::Path& file) {
    const std::string text = files.read(file, most_ref_bytes).value_or("");
    return text.substr(0, text.find('\n'));
  };
  std::vector<WorkTree> all{{.directory = common}};
  for (const auto& entry : files.list(common / "worktrees")) {
    const sys::Path directory = common / "worktrees" / entry.name;
    all.push_back({.directory = directory, .pointer = directory / line_of(directory / "gitdir")});
  }
  for (auto& one : all) {
    if (const std::string head = line_of(one.directory / "HEAD"); head.starts_with("ref: "))
      one.branch = head.substr(5);
  }
  return all;
}

}  // namespace hutch::git
