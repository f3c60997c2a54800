#include "plan/own_layers.h"

#include <algorithm>

#include "plan/stack_paths.h"
#include "sys/copy.h"
#include "sys/error.h"
#include "sys/walk.h"

namespace hutch::plan {
namespace {

bool is_left_in_layer(const std::string& path, const Strings& trees) {
  const auto holds_it = [&](const std::string& tree) { return path != tree && sys::is_within(path, tree); };
  return is_passing_state(path) || std::ranges::any_of(trees, holds_it);
}

}  // namespace

sys::Path linked_layer(const sys::Path& link) {
  const auto target = sys::read_link(link);
  return target ? link.parent() / *target : sys::Path();
}

// The folder that has them all can be moved.
void link_layer(const sys::Path& link, const sys::Path& layer) {
  const std::string target = sys::format("../../{}/{}", layer.parent().name(), layer.name());
  ::unlink(link.c_str());
  sys::must("make " + link.text(), ::symlink, target.c_str(), link.c_str());
}

sys::Paths layers_below(const sys::Path& state) {
  sys::Paths layers;
  for (sys::Path next = linked_layer(state / below_link); !next.empty(); next = linked_layer(next / below_link)) {
    if (!sys::try_lstat(next) || std::ranges::count(layers, next) > 0)
      throw sys::Error(sys::format("the layer {} of a snapshot is missing; restore it from a backup", next));
    layers.push_back(next);
  }
  return layers;
}

Strings stacked_trees(const sys::Path& state) {
  Strings trees;
  const auto add = [&](const sys::Path& tree) {
    if (const auto status = sys::try_lstat(tree); status && S_ISDIR(status->st_mode))
      trees.push_back(sys::relative_path(tree, state));
  };
  const sys::Path roots = root_changes_directory(state);
  for (const auto& key : encoded_names_in(roots)) add(roots / encode_as_path(key) / "upper");
  for (const auto& base : encoded_names_in(state / "state")) {
    const sys::Path folder = state / "state" / encode_as_path(base);
    // Imports are refreshed from outside, where only the top layer shows.
    if (!sys::list_directory(folder / "@imports").empty()) continue;
    for (const auto& target : encoded_names_in(folder)) {
      if (target.starts_with('/')) add(folder / encode_as_path(target));
    }
  }
  return trees;
}

bool is_passing_state(const std::string& path) {
  if (path.starts_with("roots/")) return path.ends_with("/work") && path.find("/upper/") == std::string::npos;
  if (path.starts_with("state/")) return path.ends_with("/@placeholders") && std::ranges::count(path, '/') == 2;
  return sys::is_one_of(
      path, {below_link, latest_link, overlay_work_folder, copied_files_list, "images/holders", "images/layers"});
}

void start_on_layer(const sys::Path& layer, const sys::Path& state) {
  const Strings trees = stacked_trees(layer);
  sys::copy_tree(AT_FDCWD, layer, AT_FDCWD, state,
                 {.keeps_owners = true, .skips = [&](const auto& path) { return is_left_in_layer(path, trees); }});
  link_layer(state / below_link, layer);
}

bool is_plain_to_start_on(const sys::Path& layer) {
  const Strings trees = stacked_trees(layer);
  bool is_plain = true;
  const auto visit = [&](const sys::Found& found) {
    if (is_left_in_layer(found.path, trees)) return false;
    const bool is_hutchs = found.is_directory() || found.path == found.name;
    is_plain &= is_hutchs && found.status.st_uid == ::geteuid() && found.status.st_gid == ::getegid() &&
                (!found.is_directory() || (found.status.st_mode & S_IRWXU) == S_IRWXU);
    return is_plain && !sys::contains(trees, found.path);
  };
  sys::Walker{.visit = visit}.walk(AT_FDCWD, layer, ".");
  return is_plain;
}

}  // namespace hutch::plan
