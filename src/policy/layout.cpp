#include "policy/layout.h"

#include <algorithm>

#include "sys/files.h"
#include "sys/path.h"

namespace hutch::policy {
namespace {

using Kind = MountStep::Kind;

bool is_host(const MountStep& step) {
  return (step.kind == Kind::bind && step.source == step.target) || step.kind == Kind::rebind ||
         step.kind == Kind::overlay;
}

// The entries strictly below `path`, which are contiguous in a sorted map.
template <class Map>
auto below(Map& map, const std::string& path) {
  const std::string stem = path == "/" ? "" : path;
  return std::ranges::subrange(map.upper_bound(stem + '/'), map.lower_bound(stem + static_cast<char>('/' + 1)));
}

}  // namespace

MountStep host_step(const std::string& path, bool read_only, std::string label, std::string origin) {
  return {.kind = Kind::bind,
          .target = path,
          .source = path,
          .read_only = read_only,
          .label = std::move(label),
          .origin = std::move(origin)};
}

void Layout::place(MountStep step) {
  std::string target = step.target;
  mounts_.insert_or_assign(std::move(target), std::move(step));
}

void Layout::grant(MountStep step) {
  const auto existing = mounts_.find(step.target);
  const bool loses_tie =
      existing != mounts_.end() && step.read_only && step.label == "path" && can_write_host(step.target);
  if (!loses_tie) place(std::move(step));
}

void Layout::add_links(const std::vector<Link>& links, const std::string& origin) {
  for (const auto& link : links) {
    entries_.try_emplace(
        link.path,
        MountStep{
            .kind = Kind::symlink, .target = link.path, .source = link.target, .label = "link", .origin = origin});
  }
}

void Layout::generate(const std::string& path, std::string content, const std::string& origin) {
  entries_.insert_or_assign(path, MountStep{.kind = Kind::file,
                                            .target = path,
                                            .mode = 0644,
                                            .content = std::move(content),
                                            .label = "generated",
                                            .origin = origin});
}

void Layout::hide(const std::string& path, mode_t type, const std::string& origin, bool even_if_absent) {
  // A socket that was granted at another path shows nothing of what the host has there.
  std::erase_if(mounts_, [&](const auto& entry) {
    return entry.first != path && sys::is_within(entry.first, path) &&
           (entry.second.label != "socket" || is_host(entry.second));
  });
  if (mounts_.contains(path) && !is_host(mounts_.at(path))) mounts_.erase(path);
  const MountStep& holder = cover(path);
  const bool could_be_written = holder.kind == Kind::tmpfs ? !holder.read_only : holder.label == "state";
  if (!shows_host(path) && !(even_if_absent && could_be_written)) return;
  place({.kind = Kind::hide,
         .target = path,
         .read_only = true,
         .mode = type & S_IFMT,
         .label = "hide",
         .origin = origin});
  pin_ancestors(path, origin);
}

void Layout::protect(const std::string& path, const std::string& origin) {
  for (auto& [target, step] : below(mounts_, path)) {
    if (is_host(step)) step.read_only = true;
  }
  if (!shows_host(path)) return;
  if (const auto own = mounts_.find(path); own != mounts_.end()) {
    own->second.read_only = true;
  } else if (!cover(path).read_only) {
    place({.kind = Kind::rebind, .target = path, .read_only = true, .label = "protect", .origin = origin});
  }
  pin_ancestors(path, origin);
}

void Layout::pin(const std::string& path, const std::string& origin) {
  pins_.try_emplace(path, origin);
  pin_ancestors(path, origin);
}

void Layout::pin_ancestors(const std::string& path, const std::string& origin) {
  const std::string parent = sys::parent_path(path);
  if (parent != "/" && !pins_.contains(parent)) pin(parent, origin);
}

const MountStep& Layout::cover(const std::string& path) const {
  for (std::string at = path;; at = sys::parent_path(at)) {
    if (const auto found = mounts_.find(at); found != mounts_.end()) return found->second;
  }
}

bool Layout::shows_host(const std::string& path) const { return is_host(cover(path)); }

bool Layout::can_write_host(const std::string& path) const {
  return shows_host(path) && !cover(path).read_only && !is_drafted(path);
}

bool Layout::is_drafted(const std::string& path) const { return cover(path).kind == Kind::overlay; }

bool Layout::has_mount_within(const std::string& path) const {
  return mounts_.contains(path) || !below(mounts_, path).empty();
}

std::vector<MountStep> Layout::steps() const {
  std::vector<MountStep> all;
  all.reserve(mounts_.size() + pins_.size() + entries_.size());
  for (const auto& [path, step] : mounts_) {
    all.push_back(step);
    // Inside another empty file system, a plain directory does the same for less.
    if (step.label == "empty" && path != "/" && cover(sys::parent_path(path)).label == "empty")
      all.back().kind = Kind::directory;
  }
  const auto is_pinned = [&](const std::string& path) {
    return pins_.contains(path) && !mounts_.contains(path) && shows_host(path) && !cover(path).read_only;
  };
  for (const auto& [path, origin] : pins_) {
    if (is_pinned(path)) all.push_back({.kind = Kind::rebind, .target = path, .label = "pin", .origin = origin});
  }
  for (const auto& [path, step] : entries_) {
    const MountStep& holder = cover(path);
    if (has_mount_within(path) || is_pinned(path)) continue;
    if (holder.kind == Kind::tmpfs) {
      all.push_back(step);
    } else if (step.kind == Kind::file && (holder.label == "state" || (is_host(holder) && sys::try_lstat(path)))) {
      MountStep& covering = all.emplace_back(step);
      covering.kind = Kind::data;
      covering.read_only = true;
    }
  }
  std::ranges::sort(all, {}, &MountStep::target);  // A path sorts after all its ancestors.
  return all;
}

}  // namespace hutch::policy
