#include "planner/image/root_changes.h"

#include "plan/state_paths.h"
#include "planner/image/image_files.h"

namespace hutch::planner {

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
  present.push_back(step.layers.at(0));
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

}  // namespace hutch::planner
