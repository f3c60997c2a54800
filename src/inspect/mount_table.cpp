#include "inspect/mount_table.h"

#include <algorithm>

#include "sys/files.h"
#include "sys/path.h"

namespace hutch::inspect {
namespace {

// The kernel writes a space, tab, newline or backslash as three octal digits.
std::string unescaped(std::string text) {
  for (size_t at = text.find('\\'); at != std::string::npos; at = text.find('\\', at + 1)) {
    if (const auto byte = sys::parse_number<unsigned char>(text.substr(at + 1, 3), 8))
      text.replace(at, 4, 1, static_cast<char>(*byte));
  }
  return text;
}

}  // namespace

MountTable::MountTable(std::string_view mountinfo) {
  std::set<std::string> ids;
  for (const auto& line : sys::split(mountinfo, '\n')) {
    const Strings fields = sys::split(line, ' ');
    const auto dash = fields.size() > 6 ? std::find(fields.begin() + 6, fields.end(), "-") : fields.end();
    if (fields.end() - dash < 3 || !fields[4].starts_with('/') || !ids.insert(fields[0]).second) continue;
    Mount mount{.id = fields[0],
                .parent = fields[1],
                .point = unescaped(fields[4]),
                .top = {.device = fields[2], .type = dash[1], .source = dash[2], .path = unescaped(fields[3])}};
    if (mount.id != mount.parent) mounted_on_[{mount.parent, mount.point}] = mounts_.size();
    mounts_.push_back(std::move(mount));
  }
  const auto is_root = [&](const Mount& mount) {
    return mount.point == "/" && (mount.id == mount.parent || !ids.contains(mount.parent));
  };
  root_ = std::ranges::find_if(mounts_, is_root) - mounts_.begin();
}

MountTable::Location MountTable::locate(const std::string& path) const {
  if (root_ >= mounts_.size()) return {};
  const Mount* top = &mounts_[root_];
  std::string prefix = "/";
  const auto climb = [&] {
    for (auto above = mounted_on_.find({top->id, prefix}); above != mounted_on_.end();
         above = mounted_on_.find({top->id, prefix}))
      top = &mounts_[above->second];
  };
  climb();
  for (const auto& part : sys::split(path, '/')) {
    prefix = sys::join_path(prefix, part);
    climb();
  }
  Location location = top->top;
  location.path = sys::normal_path(sys::format("{}/{}", location.path, sys::relative_path(prefix, top->point)));
  return location;
}

std::set<std::string> MountTable::mount_points() const {
  std::set<std::string> points;
  for (const auto& mount : mounts_) points.insert(mount.point);
  return points;
}

std::pair<std::string, size_t> MountTable::dominant_prefix() const {
  std::pair<std::string, size_t> best{"/", mounts_.size()};
  for (;;) {
    std::map<std::string, size_t> counts;
    for (const auto& mount : mounts_) {
      if (mount.point.size() > best.first.size() && sys::is_within(mount.point, best.first))
        ++counts[mount.point.substr(0, mount.point.find('/', best.first.size() + 1))];
    }
    const auto most = std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; });
    if (most == counts.end() || most->second < 2 || (best.first != "/" && most->second * 2 <= best.second)) return best;
    best = *most;
  }
}

std::string read_own_mountinfo() { return sys::read_file("/proc/self/mountinfo", 256 * sys::mebibyte); }

}  // namespace hutch::inspect
