#include "planner/image/root_changes.h"

#include "plan/own_layers.h"
#include "plan/stack_paths.h"
#include "planner/image/image_files.h"
#include "sys/error.h"

namespace hutch::planner {
namespace {

// What the layers have in the place of a folder of the sandbox's own state.
sys::Paths same_in_layers(const Path& folder, const sys::Paths& layers, const Site& site) {
  sys::Paths found;
  for (const auto& layer : layers) {
    const Path place = folder.moved(site.kept, layer);
    const sys::Node& node = site.files.inspect(place);
    if (node.error != 0 && node.error != ENOENT) sys::fail("read " + place.text(), node.error);
    if (S_ISDIR(node.mode) && (site.files.check_access(place, R_OK | X_OK) != 0 || !site.files.list(place).empty()))
      found.push_back(place);
  }
  return found;
}

}  // namespace

void add_root_changes(ImageRoot& root, const Site& site, const Path& stack) {
  MountStep& step = root.step;
  const std::string key = plan::encode_as_path(root.image.digest.empty() ? root.image.name : root.image.digest);
  const Path projects = plan::root_changes_directory(site.kept) / key;
  const Path own = stack.empty() ? projects : plan::root_changes_directory(stack) / key;
  const Resolved base = stack.empty() ? Resolved{.error = ENOENT} : site.files.resolve(own / "base");
  sys::Paths present;
  if (base.exists()) {
    present = {own / "upper", base.path};
  } else if (site.files.inspect(projects / "upper").error == 0) {
    present = {projects / "upper"};
  }
  const bool has_changes = !present.empty();
  const sys::Paths below = same_in_layers(projects / "upper", plan::layers_below(site.kept), site);
  step.layers.insert(step.layers.begin(), below.begin(), below.end());
  present.insert(present.end(), step.layers.begin(), step.layers.end());
  root.files = std::make_unique<ImageFiles>(site.facts, present);
  if (step.read_only && !has_changes) return;

  if (stack.empty()) {
    root.image.changes = projects;
  } else {
    root.own_changes = {.shared = projects, .own = own, .is_directory = true};
    step.layers.insert(step.layers.begin(), own / "base");
    step.unsynced = true;
  }
  if (step.read_only) {
    step.layers.insert(step.layers.begin(), own / "upper");
  } else {
    step.source = own / "upper";
    step.work = own / "work";
  }
}

void stack_own_state(plan::Plan& plan, const Policy& policy, const Site& site) {
  if (policy.own_state.empty()) return;
  const sys::Paths layers = plan::layers_below(site.kept);
  if (layers.empty()) return;
  const Path container_layers = plan::shared_layers_in(plan::containers_directory(site.kept));
  for (auto& step : plan.view.steps) {
    const bool is_own_folder = step.purpose == Purpose::state && step.kind == MountStep::Kind::bind &&
                               S_ISDIR(step.mode) && step.source.is_within(site.kept);
    if (!is_own_folder && step.source != container_layers) continue;
    sys::Paths below = same_in_layers(step.source, layers, site);
    if (below.empty()) continue;
    if (!is_own_folder) {
      step.source = below.front();  // It has all that its store needs.
      continue;
    }
    step.kind = MountStep::Kind::overlay;
    step.layers = std::move(below);
    step.work = site.kept / plan::overlay_work_folder / plan::encode_as_path(step.target);
    plan.host_directories.push_back(step.work);
    plan.process.traps = std::max(plan.process.traps, sys::Traps::renames);
  }
}

}  // namespace hutch::planner
