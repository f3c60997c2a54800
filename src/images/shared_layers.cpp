#include "images/shared_layers.h"

#include <set>

#include "images/root_copies.h"
#include "images/store_copies.h"
#include "plan/stack_paths.h"

namespace hutch::images {

SharedLayers::SharedLayers(sys::Path containers)
    : directory(std::move(containers)),
      layers(plan::shared_layers_in(directory)),
      roots(directory / "roots"),
      holders_(directory / "holders") {
  // No sandbox sees this folder, so none can keep the turn.
  sys::make_directories(holders_);
  turn_ = sys::lock_directory(holders_);
}

Strings SharedLayers::drafts() const {
  Strings names;
  for (const auto& holder : sys::list_directory(holders_)) names.push_back(holder.name);
  return names;
}

void SharedLayers::admit(const std::string& draft) const { sys::make_directories(holders_ / draft); }

void SharedLayers::hold(const std::string& draft, const std::string& name) const {
  admit(draft);
  sys::open_file(holders_ / draft / name, O_RDONLY | O_CREAT, 0600);
}

void SharedLayers::collect(const sys::Path& state_directory) const {
  std::set<std::string> needed = shared_layers_of(plan::store_in(directory));
  for (const auto& draft : drafts()) {
    if (!sys::try_lstat(plan::stack_directory(state_directory, draft)) && errno == ENOENT)
      sys::remove_tree(holders_ / draft);
    for (const auto& entry : sys::list_directory(holders_ / draft)) needed.insert(entry.name);
  }
  for (const auto& entry : sys::list_directory(layers)) {
    if (!needed.contains(entry.name)) sys::remove_tree(layers / entry.name);
  }
  for (const auto& entry : sys::list_directory(roots)) {
    if (!needed.contains(entry.name)) remove_unless_latest(roots / entry.name);
  }
}

}  // namespace hutch::images
