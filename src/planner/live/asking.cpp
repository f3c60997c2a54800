#include "planner/live/asking.h"

#include "planner/files/host_side.h"
#include "sys/error.h"
#include "sys/format.h"

namespace hutch::planner {

AskingPlan plan_asking(const Policy& policy, const Site& site, const Layout& layout,
                       const std::optional<Origin>& other_asker, Notes& notes) {
  if (policy.asks != true) {
    const std::string reason = "nothing is asked; add --ask";
    if (policy.ask_timeout)
      notes.no_effect(policy.ask_timeout->origin, sys::format("{}ms", policy.ask_timeout->value.count()), reason);
  }
  AskingPlan result{.asking = {.is_on = policy.asks == true}};
  if (policy.ask_key) result.asking.key = policy.ask_key->value;
  if (policy.ask_timeout) result.asking.wait = policy.ask_timeout->value;
  if (!result.asking.is_on && !other_asker) return result;
  const Path folder(plan::Asking::folder);
  if (layout.cover(folder).kind != MountStep::Kind::tmpfs) {
    notes.warnings.push_back(sys::format("`hutch request` and `hutch checkpoint` won't work inside, since {} covers {}",
                                         layout.cover(folder).origin.text, folder));
    return result;
  }
  const Origin origin = Origin::hutch(result.asking.is_on || !other_asker ? "--ask" : other_asker->text);
  result.steps.push_back({.kind = MountStep::Kind::tmpfs,
                          .target = folder,
                          .size = 4096,
                          .purpose = Purpose::temporary,
                          .origin = origin});
  result.steps.push_back({.target = Path(plan::Asking::programs) / "hutch",
                          .source = site.facts.executable,
                          .read_only = true,
                          .purpose = Purpose::helper,
                          .origin = origin});
  return result;
}

std::vector<plan::Variable> checkpoint_variables(const plan::Undo& undo) {
  if (!undo.is_on) return {};
  return {
      {"HUTCH_CHECKPOINT", sys::format("{}/hutch checkpoint", plan::Asking::programs), false, Origin::hutch("--undo")}};
}

Trusted plan_learning(const Policy& policy, const Site& site, Notes& notes) {
  Trusted file = plan_output(policy.learn, site, notes);
  if (file.path.empty() || plan::is_stream_path(file.path)) return file;
  if (file.path.is_within(site.files.resolve(site.caller.profile_directory).path)) {
    throw sys::Error(
        "--learn can't write among your profiles, where it could be loaded before you have read it; name a file "
        "elsewhere");
  }
  if (site.files.inspect(file.path).size > 0) {
    throw sys::Error(
        sys::format("--learn would overwrite {}; remove it, or name a new file", site.caller.shown(file.path)));
  }
  return file;
}

}  // namespace hutch::planner
