#include "planner/files/host_side.h"

#include "plan/installation.h"
#include "sys/error.h"

namespace hutch::planner {

Trusted plan_output(const std::optional<PathSpec>& asked, const Site& site, Notes& notes) {
  const auto spelled = asked ? site.locate(*asked, notes) : std::nullopt;
  if (!spelled) return {};
  if (plan::is_stream_path(Path(*spelled))) return {Path(*spelled), asked->origin};
  Trusted file = site.trust(*spelled, asked->origin);
  // No record tells where older releases let commands write, and nobody needs a link here.
  const Path entry = site.files.resolve(sys::parent_path(*spelled)).path / sys::base_name(*spelled);
  if (const sys::Node& last = site.files.inspect(entry);
      S_ISLNK(last.mode) && last.owner == site.caller.uid && !plan::is_stream_path(file.path)) {
    throw sys::Error(sys::format("cannot use {} (from {}): {}", site.caller.shown(entry), asked->origin.text,
                                 site.doubt({entry, last.target}, "name", file.path)));
  }
  const sys::Node& node = site.files.inspect(file.path);
  const int error =
      S_ISDIR(node.mode) ? EISDIR : site.files.check_access(node.error == 0 ? file.path : file.path.parent(), W_OK);
  if (error != 0) sys::fail(sys::format("write {} (from {})", file.path, asked->origin.text), error);
  return file;
}

std::vector<Trusted> own_files(const Policy& policy, const Site& site) {
  std::vector<Trusted> files;
  const Path& executable = site.facts.executable;
  for (const auto& path : {executable, executable.parent() / "hutch-bwrap", plan::helper_directory(executable)}) {
    if (site.files.exists(path)) files.push_back(site.trust(path, Origin::hutch()));
  }
  for (const auto& file : policy.profile_files) files.push_back(site.trust(file, Origin::flag("--profile")));
  return files;
}

std::vector<plan::Unkept> find_unkept(const Policy& policy, const Site& site, const Layout& layout, const Path& home) {
  if (policy.is_guest) return {};
  std::vector<plan::Unkept> unkept;
  if (layout.cover(home).purpose == Purpose::temporary) unkept.push_back({.directory = home});
  // `git worktree add ../name` is how agents work on two things at once.
  const Path beside = site.project.parent();
  const MountStep& holder = layout.cover(beside);
  if (holder.purpose == Purpose::temporary && holder.source.empty() && !beside.is_within(home) &&
      layout.shows_host(site.project))
    unkept.push_back({.directory = beside, .only_work_trees = holder.target == beside});
  if (const Path tmp("/tmp");
      beside != tmp && layout.cover(tmp).purpose == Purpose::temporary && layout.cover(tmp).source.empty())
    unkept.push_back({.directory = tmp, .only_work_trees = true});
  return unkept;
}

}  // namespace hutch::planner
