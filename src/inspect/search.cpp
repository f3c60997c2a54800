#include "inspect/search.h"

#include <algorithm>

#include "sys/files.h"
#include "sys/path.h"

namespace hutch::inspect {
namespace {

bool is_left_out(const std::string& path) { return sys::is_within(path, "/proc") || sys::is_within(path, "/sys"); }

std::string region_of(std::string path, const std::set<std::string>& boundaries) {
  while (path != "/" && !boundaries.contains(path)) path = sys::parent_path(path);
  return path;
}

}  // namespace

Baseline walk_baseline(const std::vector<MountTable>& sandboxes, const Progress& progress) {
  Baseline baseline{.mountinfo = read_own_mountinfo()};
  const MountTable host(baseline.mountinfo);
  std::set<std::string> boundaries = host.mount_points();
  boundaries.insert({"/", "/proc", "/sys"});
  for (const auto& table : sandboxes) boundaries.merge(table.mount_points());
  for (const auto& boundary : boundaries) {
    const auto inherits = [&, location = host.locate(boundary)](const MountTable& table) {
      return table.locate(boundary) == location;
    };
    if (!is_left_out(boundary) && std::ranges::any_of(sandboxes, inherits)) baseline.roots.push_back(boundary);
  }
  baseline.boundaries.assign(boundaries.begin(), boundaries.end());
  baseline.walked = walk(baseline.roots, boundaries, progress);
  return baseline;
}

Searched search_inside(const Baseline& baseline, const MountTable& own) {
  const MountTable host(baseline.mountinfo);
  const std::set<std::string> cuts(baseline.boundaries.begin(), baseline.boundaries.end());
  const std::set<std::string> walked(baseline.roots.begin(), baseline.roots.end());
  std::set<std::string> boundaries = own.mount_points();
  boundaries.insert(cuts.begin(), cuts.end());
  const auto is_inherited = [&](const std::string& path) { return own.locate(path) == host.locate(path); };

  Searched result;
  Strings differing;
  for (const auto& boundary : boundaries) {
    if (is_left_out(boundary)) continue;
    if (!is_inherited(boundary)) {
      differing.push_back(boundary);
    } else if (!walked.contains(region_of(boundary, cuts))) {
      result.blind.push_back(boundary);
    }
  }
  result.own = walk(differing, boundaries);

  const auto confirm = [&](const Strings& found, mode_t type, Strings& into) {
    std::ranges::copy_if(found, std::back_inserter(into), [&](const std::string& path) {
      if (!is_inherited(path)) return false;
      ++result.inherited.entries;
      const auto status = sys::try_lstat(path);
      return status ? (status->st_mode & S_IFMT) == type
                    : errno == ENAMETOOLONG;  // A relative path still reaches that.
    });
  };
  confirm(baseline.walked.sockets, S_IFSOCK, result.inherited.sockets);
  confirm(baseline.walked.fifos, S_IFIFO, result.inherited.fifos);
  confirm(baseline.walked.unlisted, S_IFDIR, result.inherited.unlisted);
  return result;
}

}  // namespace hutch::inspect
