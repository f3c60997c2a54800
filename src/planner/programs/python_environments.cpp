#include "planner/programs/python_environments.h"

#include <algorithm>

#include "planner/files/grants.h"

namespace hutch::planner {
namespace {

// Where the links first lead out of the environment.
std::string python_as_linked(const Resolved& python, const Path& environment) {
  const auto outside =
      std::ranges::find_if(python.links, [&](const sys::Link& link) { return !link.path.is_within(environment); });
  if (outside == python.links.begin()) return python.path;
  return sys::join_path(outside[-1].path.parent(), outside[-1].target);
}

// `version` is such as "python3.12".
bool starts_inside(const Resolved& python, const std::string& linked, const std::string& version, const Site& site,
                   const Layout& layout) {
  if (site.image != nullptr && site.image->exists(linked))
    return site.image->exists(sys::join_path(sys::parent_path(linked), version));
  const Resolved library = site.files.resolve(python.path.parent().parent() / "lib" / version);
  return layout.reaches(python) && (!library.exists() || layout.reaches(library));
}

}  // namespace

Steps plan_python_environments(const Policy& policy, const Site& site, const Layout& layout,
                               const sys::Paths& dependencies, Notes& notes) {
  Steps steps;
  for (const auto& packages : dependencies) {
    const Path environment = packages.parent().parent().parent();
    if (packages.name() != "site-packages" || environment.name() != ".venv") continue;
    const bool is_writable = layout.can_write_host(environment) || layout.is_drafted(environment);
    if (!is_writable || environment == site.project || !environment.is_within(site.project)) continue;
    const Resolved python = site.files.resolve(environment / "bin/python");
    if (!site.files.is_executable(python) || !python.path.name().starts_with("py")) continue;
    const std::string linked = python_as_linked(python, environment);
    if (starts_inside(python, linked, packages.parent().name(), site, layout)) continue;
    steps.push_back(state_step(policy, site, environment, S_IFDIR, Origin::hutch("a Python that is not inside")));
    const std::string fix = "; to share yours, if you made it: --program " + site.caller.pasted(Path(linked));
    notes.warnings.push_back(
        sys::format("the Python of {} is not inside, so the command gets a separate environment there{}",
                    sys::shell_word(sys::relative_path(environment, site.project)), site.image == nullptr ? fix : ""));
  }
  return steps;
}

}  // namespace hutch::planner
