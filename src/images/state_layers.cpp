#include "images/state_layers.h"

#include <algorithm>
#include <array>
#include <map>
#include <ranges>

#include "images/at_rest.h"
#include "images/layer_merges.h"
#include "images/store_copies.h"
#include "plan/own_layers.h"
#include "plan/stack_paths.h"
#include "sys/copy.h"
#include "sys/error.h"
#include "sys/walk.h"

namespace hutch::images {
namespace {

// It reads no holes, of which a file can have terabytes.
bool has_data_of(int copy, int original) {
  constexpr size_t block_bytes = 65536;
  std::string one(block_bytes, '\0');
  std::string other(block_bytes, '\0');
  for (off_t at = 0; (at = ::lseek(original, at, SEEK_DATA)) != -1;) {
    const ssize_t got = sys::must("compare files", ::pread, original, one.data(), block_bytes, at);
    if (got == 0 || got != ::pread(copy, other.data(), block_bytes, at) || one.compare(0, got, other, 0, got) != 0)
      return false;
    at += got;
  }
  return errno == ENXIO;
}

// Copies a state. If a layer was taken of it before, the stacked trees get only what has changed since.
class StateCopy {
 public:
  StateCopy(sys::Path state, sys::Path layer) : state_(std::move(state)), layer_(std::move(layer)) {
    const sys::Path latest = plan::linked_layer(state_ / plan::latest_link);
    const auto list = latest.empty() ? std::nullopt : sys::try_read_file(latest / plan::copied_files_list, SIZE_MAX);
    below = plan::layers_below(list && !list->empty() ? latest : state_);
    if (!list || list->empty()) return;
    below.insert(below.begin(), latest);
    const Strings listed = sys::split(*list, '\0');
    for (size_t i = 0; i + 1 < listed.size(); i += 2) before_[listed[i]] = listed[i + 1];
    for (const auto& tree : trees_) continued_.emplace(tree, sys::try_lstat(state_ / tree).value());
  }

  void write() {
    sys::copy_tree(AT_FDCWD, state_, AT_FDCWD, layer_,
                   {.keeps_owners = true, .skips = [this](const std::string& path) { return is_left_out(path); }});
    for (const auto& [path, stamp] : before_) {
      if (!now_.contains(path) && continued_.contains(sys::parent_path(path)))
        sys::must("mark a removal", ::mknodat, AT_FDCWD, (layer_ / path).c_str(), S_IFCHR, 0);
    }
    for (const auto& path : replaced_) set_hides_all_below(layer_ / path, true);
    for (const auto& [path, status] : std::views::reverse(continued_)) finish_folder(path, status);
    std::string list;
    for (const auto& [path, stamp] : now_) list += path + '\0' + stamp + '\0';
    sys::replace_file(layer_ / plan::copied_files_list, list, false);
  }

  sys::Paths below;  // What the copy lies on.

 private:
  // A stamp starts with one of these.
  static constexpr char no_folder = 'f';
  static constexpr char plain_folder = 'd';
  static constexpr char hiding_folder = 'o';

  bool is_left_out(const std::string& path) {
    const auto holds_it = [&](const std::string& tree) { return path != tree && sys::is_within(path, tree); };
    if (std::ranges::none_of(trees_, holds_it)) return plan::is_passing_state(path);
    const auto status = sys::try_lstat(state_ / path);
    if (!status) return false;
    const char kind = !S_ISDIR(status->st_mode)        ? no_folder
                      : hides_all_below(state_ / path) ? hiding_folder
                                                       : plain_folder;
    const std::string& stamp = now_[path] =
        sys::format("{} {} {} {} {} {} {}", kind, status->st_ino, sys::nanoseconds(status->st_ctim),
                    sys::nanoseconds(status->st_mtim), status->st_mode, status->st_uid, status->st_gid);
    const auto known = before_.find(path);
    if (known == before_.end() || !continued_.contains(sys::parent_path(path))) return false;
    if (kind == no_folder) return known->second == stamp && (!S_ISREG(status->st_mode) || has_same_bytes(path));
    if (known->second[0] == kind) continued_.emplace(path, *status);
    if (known->second[0] == hiding_folder && kind == plain_folder) replaced_.push_back(path);
    return false;
  }

  // A write through a mapping need move no time.
  [[nodiscard]] bool has_same_bytes(const std::string& path) const {
    for (const auto& layer : below) {
      if (const sys::Fd earlier = sys::try_open_exact(layer / path, O_RDONLY | O_NONBLOCK))
        return has_data_of(earlier.get(), sys::open_exact(state_ / path, O_RDONLY | O_NONBLOCK).get());
    }
    return false;
  }

  void finish_folder(const std::string& path, const sys::Stat& status) const {
    const sys::Path place = layer_ / path;
    if (now_.contains(path)) {
      if (now_.at(path) == before_.at(path) && ::rmdir(place.c_str()) == 0) return;
      if (now_.at(path)[0] == hiding_folder) set_hides_all_below(place, false);
    }
    ::utimensat(AT_FDCWD, place.c_str(), std::array{status.st_atim, status.st_mtim}.data(), 0);
  }

  sys::Path state_;
  sys::Path layer_;
  Strings trees_ = plan::stacked_trees(state_);
  std::map<std::string, std::string> before_;  // Stamps, by path.
  std::map<std::string, std::string> now_;
  std::map<std::string, sys::Stat> continued_;  // The folders that add to those of the earlier layer.
  Strings replaced_;
};

// How many a new layer takes in. A large one is left for as long as those above it are smaller, so that a chain of
// any length copies each file a few times at most.
size_t count_to_merge(const sys::Path& layer, const sys::Paths& below) {
  constexpr size_t fewest = 8;
  if (below.size() < plan::most_own_layers) return 0;
  uint64_t merged = sys::disk_usage(layer);
  for (size_t count = 0; count < below.size(); ++count) {
    const uint64_t bytes = sys::disk_usage(below[count]);
    if (count >= fewest && bytes > merged) return count;
    merged += bytes;
  }
  return below.size();
}

void link_container_layer(const sys::Path& from, const sys::Path& to) {
  const auto link = [&](const std::string& path) {
    return ::linkat(AT_FDCWD, (from / path).c_str(), AT_FDCWD, (to / path).c_str(), 0) == 0;
  };
  sys::copy_tree(AT_FDCWD, from, AT_FDCWD, to, {.keeps_owners = true, .skips = link});
}

// A sandbox sees one folder of containers' layers: that of the first layer that has any.
void share_container_layers(const sys::Path& layer, const sys::Paths& below, bool merges) {
  const sys::Path containers = plan::containers_directory(layer);
  const sys::Path store = plan::store_in(containers);
  if (!sys::try_lstat(store)) return;
  const SharedLayers shared(containers);
  if (!share_layers(store, "", shared) && !merges) return;
  sys::make_directories(shared.layers);
  for (const auto& name : shared_layers_of(store)) {
    const sys::Path place = shared.layers / name;
    for (const auto& other : below) {
      if (!sys::try_lstat(place) && sys::try_lstat(place.moved(layer, other)))
        link_container_layer(place.moved(layer, other), place);
    }
  }
}

}  // namespace

void take_layer(const sys::Path& state, const sys::Path& layer) {
  StateCopy copy(state, layer);
  copy.write();
  const size_t merged = count_to_merge(layer, copy.below);
  share_container_layers(layer, copy.below, merged > 0);
  for (const auto& other : copy.below | std::views::take(merged)) {
    for (const auto& tree : plan::stacked_trees(other)) {
      sys::make_directories((layer / tree).parent());
      merge_into(layer / tree, other / tree);
    }
  }
  if (merged < copy.below.size()) plan::link_layer(layer / plan::below_link, copy.below[merged]);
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
    if (const auto base = sys::real_path((state / tree).parent() / "base")) merge_into(layer / tree, sys::Path(*base));
  }
}

}  // namespace hutch::images
