#include "policy/resolver.h"

#include "sys/files.h"
#include "sys/path.h"

namespace hutch::policy {

const Resolver::Node& Resolver::inspect(const std::string& path) {
  const auto [entry, is_new] = seen_.try_emplace(path);
  Node& node = entry->second;
  if (!is_new) return node;
  if (const auto status = sys::try_lstat(path)) {
    node.mode = status->st_mode;
    node.owner = status->st_uid;
    if (S_ISLNK(node.mode)) node.target = sys::read_link(path).value_or("");
  } else {
    node.error = errno;
  }
  return node;
}

Resolved Resolver::resolve(const std::string& path) {
  constexpr size_t max_links = 40;
  Resolved result{.path = "/", .mode = S_IFDIR};
  Strings pending;  // Last component first.
  const auto push = [&](const std::string& more) {
    const Strings parts = sys::split(more, '/');
    pending.insert(pending.end(), parts.rbegin(), parts.rend());
  };
  push(path);
  while (!pending.empty()) {
    const std::string part = std::move(pending.back());
    pending.pop_back();
    if (part == ".") continue;
    const std::string next = part == ".." ? sys::parent_path(result.path) : sys::join_path(result.path, part);
    if (!result.exists()) {
      result.path = next;
      continue;
    }
    const Node& node = inspect(next);
    if (S_ISLNK(node.mode) && result.links.size() < max_links) {
      result.links.push_back({.path = next, .target = node.target});
      if (node.target.starts_with('/')) result.path = "/";
      push(node.target);
      continue;
    }
    result.locked_out = node.error == EACCES && inspect(result.path).owner == ::geteuid();
    result.error = S_ISLNK(node.mode) ? ELOOP : node.error;
    result.mode = node.mode;
    result.path = next;
  }
  return result;
}

}  // namespace hutch::policy
