#pragma once

#include <memory>

#include "planner/files/layout.h"

namespace hutch::planner {

struct ImageRoot {
  plan::Image image;
  MountStep step;
  std::unique_ptr<sys::FileTree> files;
  std::vector<plan::Variable> variables;
  std::optional<plan::SubordinateIds> other_ids;
  std::optional<plan::DraftedState> own_changes;  // A draft's.
};

// Nothing without --image. Throws if it is not stored. `stack` is where a draft has its own root, or empty.
std::optional<ImageRoot> plan_image(const Policy& policy, const Site& site, const Path& stack, Notes& notes);

// Changes a finished view so that nothing of hutch's is written into the image, and no link in it decides where a
// mount goes.
void fit_to_image(plan::View& view, const Site& site, const Path& home);

// A file of the system that the command sees, and that a generated one can cover.
struct SystemFile {
  Path path;
  std::string content;
  bool can_be_covered = false;
};

std::optional<SystemFile> find_system_file(const std::string& spelled, const Site& site, const Layout& layout);

}  // namespace hutch::planner
