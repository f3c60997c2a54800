#include "changes/review/folder_diff.h"

#include <set>

#include "changes/review/patch.h"
#include "changes/tree/snapshot.h"
#include "sys/walk.h"

namespace hutch::changes {
namespace {

// A stack of layers, as overlayfs would show it.
class LayeredRoot {
 public:
  explicit LayeredRoot(const sys::Paths& layers) { holders_[sys::Path("/")] = layers; }

  static sys::Path place_in(const sys::Path& layer, const sys::Path& path) { return path.moved(sys::Path("/"), layer); }

  // The layers whose entries a folder shows, top first. None if it is no folder.
  const sys::Paths& holders_of(const sys::Path& folder) {
    if (const auto known = holders_.find(folder); known != holders_.end()) return known->second;
    sys::Paths holders;
    for (const auto& layer : holders_of(folder.parent())) {
      const sys::Fd opened = sys::try_open_exact(place_in(layer, folder), O_RDONLY | O_DIRECTORY);
      if (!opened && errno == ENOENT) continue;
      if (!opened && errno != ENOTDIR && errno != ELOOP) sys::fail("read " + folder.text());
      if (opened) holders.push_back(layer);
      if (!opened || is_opaque(opened.get())) break;
    }
    return holders_[folder] = std::move(holders);
  }

  // As git would track it: nothing but for a file or a link, and with one of git's modes.
  Entry file_at(const sys::Path& path) {
    for (const auto& layer : holders_of(path.parent())) {
      const sys::Path place = place_in(layer, path);
      const sys::Fd found = sys::try_open_exact(place, O_PATH | O_NOFOLLOW);
      if (!found && errno != ENOENT && errno != ENOTDIR && errno != ELOOP) sys::fail("inspect " + path.text());
      if (!found) continue;
      Entry entry = Entry::of(sys::stat_of(found.get()), found.get(), "", place);
      if (entry.is_regular()) entry.mode = S_IFREG | ((entry.mode & S_IXUSR) != 0 ? 0755 : 0644);
      return entry.is_file() ? entry : Entry{};
    }
    return {};
  }

 private:
  std::map<sys::Path, sys::Paths> holders_;
};

class FolderComparison {
 public:
  explicit FolderComparison(const ipc::DiffFolder& request)
      : folder_(request.folder), image_(request.image_layers), root_(request.root_layers) {}

  void check_is_folder() {
    if (!image_.holders_of(folder_).empty()) return;
    for (sys::Path path = folder_; !path.is_root(); path = path.parent()) {
      if (const Entry link = image_.file_at(path); S_ISLNK(link.mode))
        throw sys::Error(sys::format("in the image, {} is a link to {}; name the folder itself", path, link.content));
    }
    if (root_.holders_of(folder_).empty()) {
      throw sys::Error(
          sys::format("neither the image nor the sandbox has a folder {}; name one that either has", folder_), 0,
          sys::Fault::not_found);
    }
  }

  Differences differences(const ContentStore& store, const Strings& layers) {
    // Git applies no patch of that size, and a sparse file of any size costs the command nothing.
    constexpr int64_t most_bytes_read = int64_t{1} << 30;
    for (const auto& layer : layers) find_candidates(sys::Path(layer));
    Differences found;
    for (const auto& path : candidates_) {
      Change change{path, image_.file_at(folder_ / path), root_.file_at(folder_ / path)};
      if (store.are_same(change.before, change.after)) continue;
      for (Entry* side : {&change.before, &change.after}) {
        if (side->size > most_bytes_read) side->file.clear();
      }
      found.push_back({std::move(change)});
    }
    return found;
  }

  Strings too_deep;

 private:
  bool can_differ_through(const sys::Path& layer, const sys::Path& folder) {
    const sys::Paths& before = image_.holders_of(folder);
    const sys::Paths& after = root_.holders_of(folder);
    return before != after && std::ranges::count(before, layer) + std::ranges::count(after, layer) > 0;
  }

  void find_candidates(const sys::Path& layer) {
    const auto visit = [&](const sys::Found& found) {
      if (found.name == ".git") return false;
      if (found.is_too_deep) {
        too_deep.push_back(found.path.substr(0, 80) + "...");
      } else if (found.is_directory()) {
        return can_differ_through(layer, folder_ / found.path);
      } else {
        candidates_.insert(found.path);
      }
      return false;
    };
    if (can_differ_through(layer, folder_))
      sys::Walker{.visit = visit}.walk(AT_FDCWD, LayeredRoot::place_in(layer, folder_), ".");
  }

  sys::Path folder_;
  LayeredRoot image_;
  LayeredRoot root_;
  std::set<std::string> candidates_;
};

}  // namespace

FolderDiff::FolderDiff(ipc::DiffFolder request) : request_(std::move(request)) {
  for (sys::Paths* layers : {&request_.image_layers, &request_.root_layers}) {
    for (auto& layer : *layers) {
      const auto real = sys::real_path(layer);
      if (!real) throw sys::Error(sys::format("the sandbox's root can't be compared, since {} is gone", layer));
      layer = sys::Path(*real);
    }
  }
}

Strings FolderDiff::layers() const {
  std::set<std::string> all(request_.root_layers.begin(), request_.root_layers.end());
  all.insert(request_.image_layers.begin(), request_.image_layers.end());
  return {all.begin(), all.end()};
}

ipc::Outcome FolderDiff::show(const Asker& asker, const std::string& git) const {
  ContentStore store(sys::Path(Workbench::folder), "/image");  // It stays empty: each file is read in its layer.
  FolderComparison comparison(request_);
  comparison.check_is_folder();
  const auto send = [&](std::string_view text) {
    for (size_t at = 0; at < text.size(); at += sys::mebibyte)
      asker.send(ipc::PatchText{std::string(text.substr(at, sys::mebibyte))});
  };
  Strings too_large;
  make_patches(Workbench(store, git), comparison.differences(store, layers()),
               {.is_for_applying = true, .takes_any_size = request_.takes_any_size}, [&](const FilePatch& patch) {
                 if (patch.form == FilePatch::Form::too_large) too_large.push_back(patch.of->path);
                 patch.write_to(store, send);
               });
  ipc::Outcome outcome;
  if (!too_large.empty()) {
    outcome.notes.push_back("too large to compare, so git applies the patch only with --exclude for each: " +
                            sys::listed(too_large, 20));
  }
  if (!comparison.too_deep.empty())
    outcome.notes.push_back("nested too deeply to compare: " + sys::listed(comparison.too_deep));
  return outcome;
}

}  // namespace hutch::changes
