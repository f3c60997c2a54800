#include "planner/process/inner_bwrap.h"

#include "plan/state_paths.h"
#include "sys/glob.h"

namespace hutch::planner {

InnerBwrap plan_inner_bwrap(const Policy& policy, const Site& site, const Layout& layout, plan::SyscallFilter filter,
                            Notes& notes) {
  const auto& waived = policy.process.inner_bwrap;
  if (waived.empty() || filter == plan::SyscallFilter::nested) return {};
  const Origin& origin = waived[0].origin;
  const Path target(plan::inner_bwrap);
  const Path program = site.facts.executable.parent() / "hutch-bwrap";
  if (layout.cover(target).kind != MountStep::Kind::tmpfs || !site.files.exists(program)) {
    notes.warnings.push_back(
        sys::format("the agent's own sandbox can't start, since {} is missing or {} is covered; add --nested", program,
                    target.parent()));
    return {};
  }
  std::string patterns;
  Strings names;
  for (const auto& name : waived) {
    patterns += name.value + '\n';
    if (!sys::has_glob(name.value)) names.push_back(name.value);
  }
  InnerBwrap result{
      .steps = {{.target = target, .source = program, .read_only = true, .purpose = Purpose::helper, .origin = origin},
                generated_step(Path(plan::inner_bwrap_waivers), patterns, origin)}};
  if (names.empty() || policy.files.project_mode.value == plan::ProjectMode::none) return result;
  const std::string gap = sys::format(
      "where the agent's own sandbox lets a tool write the project, it can't keep {} read-only; hutch holds what could "
      "run code there",
      sys::listed(names));
  notes.unenforced.push_back({"agent-sandbox", gap, "--nested"});
  const Path memo = plan::project_state_directory(site.state_directory, site.project) / "waived";
  if (site.files.read(memo, sys::mebibyte) != patterns) {
    notes.warnings.push_back(gap);
    result.memos.push_back({memo, patterns});
  }
  return result;
}

}  // namespace hutch::planner
