#include "images/state_layers.h"

#include <sys/xattr.h>

#include <array>

#include "images/at_rest.h"
#include "images/root_copies.h"
#include "images/store_copies.h"
#include "plan/own_layers.h"
#include "plan/stack_paths.h"
#include "sys/copy.h"
#include "sys/error.h"
#include "sys/walk.h"

namespace hutch::images {
namespace {

// For what never changes: its files are shared, where the file system allows one more link.
void link_tree(const sys::Path& from, const sys::Path& to) {
  const auto link = [](const sys::Path& file, const sys::Path& place) {
    return ::linkat(AT_FDCWD, file.c_str(), AT_FDCWD, place.c_str(), 0) == 0;
  };
  if (link(from, to)) return;
  sys::copy_tree(AT_FDCWD, from, AT_FDCWD, to, {.keeps_owners = true, .skips = [&](const std::string& path) {
                                                  return link(from / path, to / path);
                                                }});
}

constexpr const char* opaque_attribute = "user.overlay.opaque";

sys::Fd open_merged(const sys::Path& folder) { return sys::open_exact(folder, O_RDONLY | O_DIRECTORY); }

bool hides_all_below(const sys::Path& folder) {
  std::array<char, 2> value{};
  return ::fgetxattr(open_merged(folder).get(), opaque_attribute, value.data(), value.size()) == 1 && value[0] == 'y';
}

void hide_all_below(const sys::Path& folder) {
  sys::must("merge layers", ::fsetxattr, open_merged(folder).get(), opaque_attribute, "y", 1, 0);
}

// Afterwards `tree` alone shows what an overlay of the two would, on whatever is below both.
void take_in(const sys::Path& lower, const sys::Path& tree) {
  std::vector<sys::Stat> entered;
  const auto visit = [&](const sys::Found& found) {
    const sys::Path place = tree / found.path;
    const auto present = sys::try_lstat(place);
    if (!present) link_tree(lower / found.path, place);
    if (!present || !S_ISDIR(present->st_mode) || (found.path != "." && hides_all_below(place))) return false;
    if (!found.is_directory()) {
      hide_all_below(place);
      return false;
    }
    entered.push_back(*present);
    return true;
  };
  const auto leave = [&](const sys::Found& found, int) {
    const sys::Path place = tree / found.path;
    if (found.path != "." && hides_all_below(lower / found.path)) hide_all_below(place);
    const sys::Fd folder = open_merged(place);
    // An overlay lists the marks of removals in a folder that is in one layer only, unless it has this.
    if (::fsetxattr(folder.get(), "user.overlay.origin", "", 0, XATTR_CREATE) == -1 && errno != EEXIST)
      sys::fail("merge layers");
    ::futimens(folder.get(), std::array{entered.back().st_atim, entered.back().st_mtim}.data());
    entered.pop_back();
  };
  sys::Walker{.visit = visit, .leave = leave}.walk(AT_FDCWD, lower, ".");
}

// A sandbox sees one folder of containers' layers: that of the first layer that has any.
void share_container_layers(const sys::Path& layer, const sys::Paths& below, bool stands_alone) {
  const sys::Path containers = plan::containers_directory(layer);
  const sys::Path store = plan::store_in(containers);
  if (!sys::try_lstat(store)) return;
  const SharedLayers shared(containers);
  if (!share_layers(store, "", shared) && !stands_alone) return;
  sys::make_directories(shared.layers);
  for (const auto& name : shared_layers_of(store)) {
    for (const auto& other : below) {
      const sys::Path found = (shared.layers / name).moved(layer, other);
      if (!sys::try_lstat(shared.layers / name) && sys::try_lstat(found)) link_tree(found, shared.layers / name);
    }
  }
}

}  // namespace

void take_layer(const sys::Path& state, const sys::Path& layer) {
  EarlierCopy earlier{.tree = plan::linked_layer(state / plan::latest_link), .is_compared = true};
  if (!earlier.tree.empty()) earlier.list = earlier.tree / plan::copied_files_list;
  const std::string files = copy_with_links(state, layer, earlier, plan::is_passing_state);
  sys::replace_file(layer / plan::copied_files_list, files, false);
  const sys::Paths below = plan::layers_below(state);
  const bool stands_alone = below.size() >= plan::most_own_layers;
  share_container_layers(layer, below, stands_alone);
  if (!stands_alone) {
    if (!below.empty()) plan::link_layer(layer / plan::below_link, below.front());
    return;
  }
  for (const auto& other : below) {
    for (const auto& tree : plan::stacked_trees(other)) {
      sys::make_directories((layer / tree).parent());
      take_in(other / tree, layer / tree);
    }
  }
}

sys::Paths bases_of_roots(const sys::Path& state) {
  sys::Paths bases;
  const sys::Path roots = plan::root_changes_directory(state);
  for (const auto& key : plan::encoded_names_in(roots)) {
    if (const auto base = sys::real_path(roots / plan::encode_as_path(key) / "base")) bases.emplace_back(*base);
  }
  return bases;
}

void take_layer_of_roots(const sys::Path& state, const sys::Path& layer) {
  sys::make_directories(layer);
  for (const auto& tree : plan::stacked_trees(state)) {
    if (!(state / tree).is_within(plan::root_changes_directory(state))) continue;
    sys::make_directories((layer / tree).parent());
    const auto copy = [&] {
      sys::remove_tree(layer / tree);
      sys::copy_tree(AT_FDCWD, state / tree, AT_FDCWD, layer / tree, {.keeps_owners = true});
    };
    if (const auto busy = copy_at_rest({.top = state / tree}, copy)) {
      throw sys::Error(
          sys::format("root keeps writing to {}, so a copy could be damaged; stop what does that", sys::Path(*busy)),
          EAGAIN);
    }
    if (const auto base = sys::real_path((state / tree).parent() / "base")) take_in(sys::Path(*base), layer / tree);
  }
}

}  // namespace hutch::images
