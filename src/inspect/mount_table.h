#pragma once

#include <map>
#include <set>

#include "sys/text.h"

namespace hutch::inspect {

// A parsed /proc/PID/mountinfo.
class MountTable {
 public:
  explicit MountTable(std::string_view mountinfo);

  // What a path really is. Two tables show the same files there if they give the same location.
  struct Location {
    std::string device;
    std::string type;
    std::string source;
    std::string path;  // From the top of the file system.
    bool operator==(const Location&) const = default;
  };

  // Follows the stacks of mounts from bottom to top, as a lookup does.
  [[nodiscard]] Location locate(const std::string& path) const;

  [[nodiscard]] size_t size() const { return mounts_.size(); }
  [[nodiscard]] std::set<std::string> mount_points() const;

  // The deepest directory that holds most of the mounts around it, and how many it holds.
  [[nodiscard]] std::pair<std::string, size_t> dominant_prefix() const;

 private:
  struct Mount {
    std::string id;
    std::string parent;
    std::string point;
    Location top;
  };

  std::vector<Mount> mounts_;
  std::map<std::pair<std::string, std::string>, size_t> mounted_on_;  // By parent and mount point.
  size_t root_ = SIZE_MAX;
};

std::string read_own_mountinfo();

}  // namespace hutch::inspect
