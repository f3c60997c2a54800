#include "images/store_copies.h"

#include <algorithm>
#include <climits>
#include <cstdio>
#include <map>

#include "images/at_rest.h"
#include "plan/names.h"
#include "plan/stack_paths.h"
#include "sys/copy.h"
#include "sys/error.h"
#include "sys/walk.h"

namespace hutch::images {
namespace {

// A path below a store, such as podman-5/storage/overlay/ID/diff. The command can have put anything at any of them.
class StorePath {
 public:
  static constexpr size_t data_depth = 5;

  explicit StorePath(const std::string& path) : parts_(sys::split(path, '/')) {}

  [[nodiscard]] bool is_in_layer() const { return is_in("overlay", "diff"); }
  [[nodiscard]] bool is_in_volume() const { return is_in("volumes", "_data"); }
  // Logs, and what is of use only while a container runs.
  [[nodiscard]] bool is_passing() const { return is_in("overlay-containers", "userdata"); }
  [[nodiscard]] bool is_above_data() const { return parts_.size() < data_depth; }
  [[nodiscard]] bool is_top_of_data() const { return parts_.size() == data_depth; }
  [[nodiscard]] const std::string& owner() const { return parts_.at(3); }

  // podman writes that file once it has unpacked the layer. A container's own has none.
  [[nodiscard]] bool is_in_image(const sys::Path& store) const {
    return is_in_layer() &&
           sys::try_open_exact(store / parts_[0] / "storage/overlay-layers" / (owner() + ".tar-split.gz"), O_PATH);
  }
  [[nodiscard]] bool is_in_container(const sys::Path& store) const { return is_in_layer() && !is_in_image(store); }

 private:
  [[nodiscard]] bool is_in(std::string_view kind, std::string_view folder) const {
    return parts_.size() >= data_depth && parts_[1] == "storage" && parts_[2] == kind && parts_[4] == folder;
  }

  Strings parts_;
};

using StorePart = std::function<bool(const StorePath&)>;

// Visits the folders that hold the files of layers or volumes, or what is in their places.
void for_each_top(const sys::Path& store, const StorePart& is_wanted,
                  const std::function<void(const sys::Found&)>& take) {
  const auto visit = [&](const sys::Found& found) {
    const StorePath path(found.path);
    if (path.is_top_of_data() && is_wanted(path)) take(found);
    return path.is_above_data();
  };
  sys::Walker{.visit = visit}.walk(AT_FDCWD, store, ".");
}

// All but the files of volumes and containers. It is little, so it fits between two health checks.
void copy_live_records(const sys::Path& from, const sys::Path& to) {
  const auto is_data = [&](const StorePath& path) { return path.is_in_volume() || path.is_in_container(from); };
  const auto is_left_out = [&](const std::string& text) {
    const StorePath path(text);
    return !path.is_top_of_data() && is_data(path);
  };
  const auto heed = [&](const std::string& text) {
    const StorePath path(text);
    return path.is_passing() || is_data(path) ? Heed::none : Heed::all;
  };
  const auto copy = [&] {
    sys::remove_tree(to);
    sys::copy_tree(AT_FDCWD, from, AT_FDCWD, to, {.keeps_owners = true, .skips = is_left_out});
  };
  if (copy_at_rest({.top = from, .tries = 200, .heed = heed}, copy)) {
    throw sys::Error(
        "cannot copy the container store while podman keeps changing it; try again when its pull or build is done",
        EAGAIN);
  }
}

// Fills those folders of the copy, or leaves them all empty and returns a path that kept changing.
std::optional<std::string> copy_live_data(const sys::Path& from, const sys::Path& to, const StorePart& is_wanted) {
  const auto copy_top = [&](const sys::Found& top) {
    const sys::Fd folder = sys::try_open_exact((to / top.path).parent(), O_PATH | O_DIRECTORY);
    if (!folder) return;  // It is newer than the records.
    sys::remove_tree(top.name, folder.get());
    sys::copy_tree(top.parent, top.name, folder.get(), top.name, {.keeps_owners = true});
  };
  const auto heed = [&](const std::string& text) {
    const StorePath path(text);
    return path.is_above_data() ? Heed::only_below : !path.is_top_of_data() || is_wanted(path) ? Heed::all : Heed::none;
  };
  const auto changed = copy_at_rest({.top = from, .heed = heed}, [&] { for_each_top(from, is_wanted, copy_top); });
  const auto empty = [](const sys::Found& top) {
    const sys::Fd folder = sys::try_open_exact(top.name, O_PATH | O_DIRECTORY, top.parent);
    if (!folder) return;
    for (const auto& entry : sys::list_directory(".", folder.get())) sys::remove_tree(entry.name, folder.get());
  };
  if (changed) for_each_top(to, is_wanted, empty);
  return changed;
}

// Through a hard link that stays behind, the store's owner could still write to it.
bool is_self_contained(const sys::Found& layer) {
  std::map<ino_t, nlink_t> unseen;
  bool is_whole = true;
  const auto visit = [&](const sys::Found& found) {
    is_whole &= !found.is_too_deep;
    if (!found.is_directory() && found.status.st_nlink > 1)
      --unseen.try_emplace(found.status.st_ino, found.status.st_nlink).first->second;
    return true;
  };
  sys::Walker{.visit = visit}.walk(layer.parent, layer.name, ".");
  return is_whole && std::ranges::all_of(unseen, [](const auto& file) { return file.second == 0; });
}

}  // namespace

std::set<std::string> shared_layers_of(const sys::Path& store) {
  std::set<std::string> names;
  for_each_top(store, &StorePath::is_in_layer, [&](const sys::Found& layer) {
    const sys::Path target(sys::join_path("/", sys::read_link(layer.name, layer.parent).value_or("none")));
    if (target.parent().text() == plan::shared_layers_inside && target.name().size() <= NAME_MAX)
      names.insert(target.name());
  });
  return names;
}

// Each store keeps only links to the shared layers, so it can prune without harming another.
bool share_layers(const sys::Path& store, const std::string& draft, const SharedLayers& shared) {
  bool has_moved = false;
  for_each_top(store, &StorePath::is_in_layer, [&](const sys::Found& layer) {
    const StorePath path(layer.path);
    if (!layer.is_directory() || !path.is_in_image(store) || !is_self_contained(layer)) return;
    // Not by podman's id alone: two stores need not agree on what that stands for.
    const std::string name = plan::generate_name(path.owner());
    const sys::Path place = shared.layers / name;
    sys::make_directories(shared.layers);
    if (!draft.empty()) shared.hold(draft, name);
    sys::must("share a layer", ::symlink, (sys::Path(plan::shared_layers_inside) / name).c_str(), place.c_str());
    // In one step, for a podman that is running, and for a kill. Where that can't be done, the layer is copied.
    if (::renameat2(layer.parent, layer.name.c_str(), AT_FDCWD, place.c_str(), RENAME_EXCHANGE) == 0) {
      has_moved = true;
    } else {
      ::unlink(place.c_str());
    }
  });
  return has_moved;
}

StoreGaps copy_store(const sys::Path& from, const sys::Path& to, bool is_live) {
  if (!is_live) {
    sys::remove_tree(to);
    sys::copy_tree(AT_FDCWD, from, AT_FDCWD, to, {.keeps_owners = true});
    return {};
  }
  copy_live_records(from, to);
  StoreGaps gaps;
  if (const auto busy = copy_live_data(from, to, &StorePath::is_in_volume)) gaps.volume = StorePath(*busy).owner();
  gaps.container_files =
      copy_live_data(from, to, [&](const StorePath& path) { return path.is_in_container(to); }).has_value();
  return gaps;
}

bool has_store_changed(const sys::Path& store, int64_t since) {
  bool has_changed = false;
  const auto visit = [&](const sys::Found& found) {
    const StorePath path(found.path);
    const bool counts = path.is_in_volume() || path.is_in_layer() || found.name == "images.json";
    has_changed |= found.is_too_deep || (counts && sys::nanoseconds(found.status.st_ctim) > since);
    return !has_changed;
  };
  sys::Walker{.visit = visit, .miss = [&](const std::string&, bool) { has_changed = true; }}.walk(AT_FDCWD, store, ".");
  return has_changed;
}

}  // namespace hutch::images
