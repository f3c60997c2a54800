#include "planner/files/layout.h"

#include <algorithm>

namespace hutch::planner {
namespace {

using Kind = MountStep::Kind;

// A protection inside a state directory has the stored path as its source.
bool is_stored(const MountStep& step) {
  return step.purpose == Purpose::state || (step.kind == Kind::rebind && !step.source.empty());
}

bool is_host(const MountStep& step) {
  return (step.kind == Kind::bind && step.source == step.target) || (step.kind == Kind::rebind && !is_stored(step)) ||
         (step.kind == Kind::overlay && !is_stored(step));
}

// Of two steps at one path, the higher wins.
int rank_of(const MountStep& step) {
  // clang-format off
  switch (step.purpose) {
    case Purpose::system: case Purpose::hardware: case Purpose::standard_device: case Purpose::link: return 0;
    case Purpose::empty: return 1;
    case Purpose::temporary: case Purpose::generated: return 2;
    case Purpose::program: return 3;
    case Purpose::path: return step.read_only ? 4 : 6;
    case Purpose::project: return step.read_only ? 5 : 7;
    case Purpose::state: return 8;
    case Purpose::socket: case Purpose::device: case Purpose::helper: case Purpose::images: return 9;
    case Purpose::copy: case Purpose::hold: case Purpose::pin: case Purpose::protect: case Purpose::mask: case Purpose::hide: break;
  }
  // clang-format on
  return 10;
}

}  // namespace

MountStep host_step(const Path& path, bool read_only, Purpose purpose, Origin origin) {
  return {.target = path, .source = path, .read_only = read_only, .purpose = purpose, .origin = std::move(origin)};
}

MountStep generated_step(const Path& path, std::string content, Origin origin) {
  return {.kind = Kind::file,
          .target = path,
          .mode = 0644,
          .content = std::move(content),
          .purpose = Purpose::generated,
          .origin = std::move(origin)};
}

void insert_step(Steps& steps, MountStep step) {
  const auto place = std::ranges::upper_bound(steps, step.target, {}, &MountStep::target);
  steps.insert(place, std::move(step));
}

void add_links(Steps& steps, const std::vector<sys::Link>& links, const Origin& origin) {
  for (const auto& link : links) {
    steps.push_back({.kind = Kind::symlink,
                     .target = link.path,
                     .content = link.target,
                     .purpose = Purpose::link,
                     .origin = origin});
  }
}

void Layout::add(const Steps& steps) {
  for (const auto& step : steps) {
    if (step.purpose == Purpose::pin) continue;  // It shows what its holder does.
    auto& place = step.kind == Kind::symlink || step.kind == Kind::file ? entries_ : mounts_;
    const auto [known, is_new] = place.try_emplace(step.target, step);
    MountStep& holder = known->second;
    if (is_new || rank_of(step) < rank_of(holder)) continue;
    if (rank_of(step) > rank_of(holder) || step.origin < holder.origin) holder = step;
  }
}

Layout Layout::restricted(Restrictions restrictions) const {
  for (auto* list : {&restrictions.hidden, &restrictions.read_only, &restrictions.pinned, &restrictions.held,
                     &restrictions.excepted})
    std::ranges::sort(*list);
  // Of two entries for one path, the stricter counts.
  std::ranges::stable_sort(restrictions.held, {}, [](const auto& one) { return std::tie(one.path, one.is_loose); });
  Layout result = *this;
  for (const auto& target : restrictions.hidden) result.hide(target);
  for (const auto& target : restrictions.read_only) result.protect(target);
  for (const auto& target : restrictions.held) result.hold(target, restrictions.excepted);
  for (const auto& target : restrictions.pinned) result.pin(target.path, target.origin);
  for (auto& step : restrictions.masks) result.mask(std::move(step));
  return result;
}

// It pins nothing: a mount on each folder above a `.env` would keep files from being moved between those.
void Layout::mask(MountStep step) {
  if (!shows_content(step.target)) return;
  if (!can_write_host(step.target)) {
    step.kind = Kind::data;
    step.read_only = true;
  }
  // In a held folder, or in place of the file's own grant, there is nothing to mount on yet.
  step.creates = cover(step.target.parent()).purpose == Purpose::hold || !shows_content(step.target.parent());
  mounts_[step.target] = step;
}

void Layout::hide(const Restrictions::Target& target) {
  const Path& path = target.path;
  if (cover(path).kind == Kind::hide) return;
  // A socket that was granted at another path shows nothing of what the host has there.
  const auto dropped = std::erase_if(mounts_, [&](const auto& entry) {
    return entry.first.is_within(path) &&
           (entry.second.purpose != Purpose::socket || is_host(entry.second) || entry.first == path);
  });
  std::erase_if(entries_, [&](const auto& entry) { return entry.first.is_within(path); });
  const MountStep& holder = cover(path);
  const bool could_be_written = holder.kind == Kind::tmpfs && !holder.read_only;
  const bool leads_to_socket = !mounts_within(path).empty();
  if (!is_host(holder) && !is_stored(holder) && !(target.even_if_absent && could_be_written) &&
      (dropped == 0 || leads_to_socket))
    return;
  mounts_[path] = {.kind = Kind::hide,
                   .target = path,
                   .read_only = true,
                   .mode = target.type & S_IFMT,
                   .purpose = Purpose::hide,
                   .origin = target.origin};
  pin(path.parent(), target.origin);
}

void Layout::protect(const Restrictions::Target& target) {
  const Path& path = target.path;
  const MountStep& holder = cover(path);
  if (is_host(holder) || is_stored(holder)) {
    if (!holder.read_only && holder.target != path) {
      mounts_[path] = {.kind = Kind::rebind,
                       .target = path,
                       .source = store_of(path).value_or(Path()),
                       .read_only = true,
                       .mode = target.type & S_IFMT,
                       .purpose = Purpose::protect,
                       .origin = target.origin};
    }
    pin(path.parent(), target.origin);
  }
  for (const MountStep* step : mounts_within(path)) {
    if (is_host(*step) || is_stored(*step)) mounts_.at(step->target).read_only = true;
  }
}

void Layout::hold(const Restrictions::Target& target, const std::vector<Restrictions::Target>& excepted) {
  const Path& path = target.path;
  if (!can_write_host(path)) return;  // It is hidden, read-only or held already.
  Steps through;
  for (const auto& other : excepted) {
    if (other.path.is_within(path) && can_write_host(other.path))
      through.push_back(host_step(other.path, false, Purpose::path, other.origin));
  }
  for (const MountStep* inner : mounts_within(path)) {
    const Path at = inner->target;
    if (std::ranges::any_of(through, [&](const MountStep& step) { return at.is_within(step.target); })) continue;
    if (can_write_host(at)) {
      mounts_.erase(at);
    } else if (inner->kind == Kind::rebind && is_host(*inner)) {
      mounts_.at(at) = host_step(at, true, inner->purpose, inner->origin);  // What is below it is no longer the host's.
    }
  }
  for (const auto& step : through) mounts_.try_emplace(step.target, step);
  mounts_[path] = {.kind = Kind::copy,
                   .target = path,
                   .is_loose = target.is_loose && through.empty(),
                   .mode = target.type & S_IFMT,
                   .purpose = Purpose::hold,
                   .origin = target.origin};
  if (!mounts_[path].is_loose) pin(path.parent(), target.origin);
}

// Ancestors become mount points too: otherwise renaming one would carry the path away.
void Layout::pin(const Path& path, const Origin& origin) {
  if (!path.is_root() && pins_.try_emplace(path, origin).second) pin(path.parent(), origin);
}

const MountStep& Layout::cover(const Path& path) const {
  for (std::string_view at = path;; at = at.substr(0, std::max<size_t>(at.rfind('/'), 1))) {
    if (const auto found = mounts_.find(at); found != mounts_.end()) return found->second;
    if (at.size() <= 1) return mounts_.at(Path("/"));  // Throws: every view has a root.
  }
}

bool Layout::shows_host(const Path& path) const { return is_host(cover(path)); }

bool Layout::shows_content(const Path& path) const { return shows_host(path) || cover(path).purpose == Purpose::hold; }

bool Layout::can_write_host(const Path& path) const {
  const MountStep& holder = cover(path);
  return is_host(holder) && !holder.read_only && holder.kind != Kind::overlay;
}

bool Layout::is_drafted(const Path& path) const { return cover(path).kind == Kind::overlay; }

std::optional<Path> Layout::store_of(const Path& path) const {
  const MountStep& holder = cover(path);
  return is_stored(holder) ? std::optional(path.moved(holder.target, holder.source)) : std::nullopt;
}

std::vector<const MountStep*> Layout::mounts_within(const Path& path) const {
  std::vector<const MountStep*> found;
  for (auto at = mounts_.lower_bound(path); at != mounts_.end() && at->first.text().starts_with(path.text()); ++at) {
    if (at->first.is_within(path)) found.push_back(&at->second);
  }
  return found;
}

bool Layout::reaches(const Resolved& resolved) const {
  const auto is_there = [&](const sys::Link& link) { return has_link(link.path); };
  return resolved.exists() && shows_content(resolved.path) && std::ranges::all_of(resolved.links, is_there);
}

const MountStep* Layout::generated_at(const Path& path) const {
  const auto entry = entries_.find(path);
  if (entry != entries_.end() && entry->second.kind == Kind::file) return &entry->second;
  return cover(path).kind == Kind::data ? &cover(path) : nullptr;
}

bool Layout::is_pinned(const Path& path) const {
  if (!pins_.contains(path) || mounts_.contains(path)) return false;
  const MountStep& holder = cover(path);
  if (holder.read_only) return false;
  if (holder.kind != Kind::tmpfs) return is_host(holder) || is_stored(holder);
  // Under another name, what the host replaces below it would not be covered again.
  return std::ranges::any_of(mounts_within(path), [](const MountStep* step) {
    return step->purpose == Purpose::hide || step->purpose == Purpose::protect || step->purpose == Purpose::hold;
  });
}

Steps Layout::steps() const {
  Steps all;
  all.reserve(mounts_.size() + pins_.size() + entries_.size() + 8);  // With room for `insert_step`.
  for (const auto& [path, step] : mounts_) {
    all.push_back(step);
    // Inside another empty file system, a plain directory does the same for less.
    if (step.purpose == Purpose::empty && !path.is_root() && cover(path.parent()).purpose == Purpose::empty &&
        cover(path.parent()).layers.empty())
      all.back().kind = Kind::directory;
  }
  for (const auto& [path, origin] : pins_) {
    if (is_pinned(path)) {
      all.push_back({.kind = Kind::rebind,
                     .target = path,
                     .creates = cover(path).kind == Kind::tmpfs,
                     .mode = S_IFDIR,
                     .purpose = Purpose::pin,
                     .origin = origin});
    }
  }
  for (const auto& [path, step] : entries_) {
    const MountStep& holder = cover(path);
    if (!mounts_within(path).empty() || is_pinned(path)) continue;
    if (holder.kind == Kind::tmpfs || (step.kind == Kind::symlink && is_stored(holder))) {
      all.push_back(step);
    } else if (step.kind == Kind::file && (is_stored(holder) || is_host(holder))) {
      MountStep& covering = all.emplace_back(step);
      covering.kind = Kind::data;
      covering.read_only = true;
    }
  }
  // A path sorts after all its ancestors. Steps are large, and the mounts are in order already.
  const auto others = all.begin() + static_cast<long>(mounts_.size());
  std::ranges::sort(others, all.end(), {}, &MountStep::target);
  std::ranges::inplace_merge(all, others, {}, &MountStep::target);
  return all;
}

std::vector<plan::Placeholder> find_placeholders(const Steps& steps, const sys::FileTree& files) {
  if (std::ranges::none_of(steps, is_stored)) return {};
  Steps mounts = steps;
  std::erase_if(mounts, [](const MountStep& step) { return step.purpose == Purpose::pin; });
  const Layout layout(mounts);
  std::vector<plan::Placeholder> found;
  for (const auto& step : mounts) {
    const auto parent = step.target.is_root() ? std::nullopt : layout.store_of(step.target.parent());
    if (!parent) continue;
    mode_t type = S_IFDIR;
    if (step.kind == Kind::symlink) type = S_IFLNK;
    if (step.kind == Kind::data) type = S_IFREG;
    if (step.kind == Kind::hide || step.kind == Kind::rebind || step.purpose == Purpose::state) {
      type = step.mode & S_IFMT;
    } else if (step.kind == Kind::bind) {
      type = files.inspect(step.source).mode & S_IFMT;
    }
    found.push_back({.path = *parent / step.target.name(), .type = type, .link = S_ISLNK(type) ? step.content : ""});
  }
  return found;
}

}  // namespace hutch::planner
