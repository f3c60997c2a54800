#include "images/image_store.h"

#include <sys/file.h>

#include <algorithm>
#include <array>

#include "images/digests.h"
#include "images/id_maps.h"
#include "plan/image_pin.h"
#include "plan/stack_paths.h"
#include "plan/state_paths.h"
#include "plan/stored_image.h"
#include "sys/error.h"
#include "sys/walk.h"

namespace hutch::images {
namespace {

Strings lines_in(const sys::Path& file) { return sys::split(sys::try_read_file(file).value_or(""), '\n'); }

std::string first_line_in(const sys::Path& file) {
  const Strings lines = lines_in(file);
  return lines.empty() ? "" : lines[0];
}

Strings digests_in(const sys::Path& folder) {
  Strings digests;
  for (const auto& entry : sys::list_directory(folder)) {
    if (plan::is_image_digest(entry.name)) digests.push_back(entry.name);
  }
  return digests;
}

// Each pull asks, so it is measured only once.
uint64_t size_of_whole_image(const sys::Path& stored) {
  if (const auto known = sys::parse_number<uint64_t>(first_line_in(stored / "size"))) return *known;
  const sys::Fd lock = try_lock(stored, LOCK_SH);
  if (!lock) return 0;
  const sys::Stat before = sys::stat_of(lock.get());
  const uint64_t size = sys::disk_usage(stored);
  try {
    sys::replace_file(stored / "size", sys::format("{}\n", size), false);
  } catch (const sys::Error&) {
    return size;  // The disk may be full, and this the way to free it.
  }
  ::futimens(lock.get(), std::array{before.st_atim, before.st_mtim}.data());  // It was no use of the image.
  return size;
}

}  // namespace

ImageStore::ImageStore(sys::Path state_directory, std::optional<plan::SubordinateIds> other_ids)
    : directory(plan::images_directory(state_directory)),
      layers(directory / "layers"),
      ids(std::move(other_ids)),
      state_directory_(std::move(state_directory)) {}

Strings ImageStore::layers_of(const std::string& digest) const { return lines_in(directory / digest / "layers"); }

std::vector<StoredImage> ImageStore::list() const {
  std::map<std::string, Strings> names;
  for (const auto& name : plan::encoded_names_in(directory / "names")) names[digest_named(name)].push_back(name);
  std::vector<StoredImage> images;
  for (const auto& digest : digests_in(directory)) {
    if (const auto status = sys::try_lstat(directory / digest))
      images.push_back({digest, names[digest], layers_of(digest), sys::nanoseconds(status->st_mtim)});
  }
  return images;
}

uint64_t ImageStore::size_of_layer(const std::string& key) const {
  return sys::parse_number<uint64_t>(first_line_in(layers / key / "size")).value_or(0);
}

uint64_t ImageStore::size_of(const StoredImage& image) const {
  uint64_t size = image.layers.empty() ? size_of_whole_image(directory / image.digest) : 0;
  for (const auto& key : image.layers) size += size_of_layer(key);
  return size;
}

uint64_t ImageStore::total_size() const {
  uint64_t size = 0;
  for (const auto& entry : sys::list_directory(layers)) size += size_of_layer(entry.name);
  for (const auto& digest : digests_in(directory))
    size += sys::try_lstat(directory / digest / "layers") ? 0 : size_of({.digest = digest});
  return size;
}

std::string ImageStore::digest_named(const std::string& name) const {
  return first_line_in(plan::image_name_record(state_directory_, name));
}

std::string ImageStore::origin_of(const std::string& digest) const {
  return first_line_in(plan::image_origin_record(state_directory_, digest));
}

std::map<std::string, Claim> ImageStore::claims() const {
  std::map<std::string, Claim> claims;
  for (auto& [digest, folders] : plan::find_image_pins(state_directory_)) claims[digest].pins = std::move(folders);
  for (const auto& draft : sys::list_directory(plan::drafts_directory(state_directory_))) {
    const sys::Path stack = plan::stack_directory(state_directory_, draft.name);
    for (const auto& digest : digests_in(plan::root_changes_directory(stack)))
      claims[digest].drafts.push_back(draft.name);
  }
  for (const auto& project : plan::encoded_names_in(state_directory_ / "v1/projects")) {
    const sys::Path kept = state_directory_ / "v1/projects" / plan::encode_as_path(project);
    for (const auto& digest : digests_in(plan::root_changes_directory(kept)))
      claims[digest].projects.push_back(project);
  }
  return claims;
}

sys::Fd ImageStore::hold(const std::string& digest) const {
  sys::Fd lock = try_lock(directory / digest, LOCK_SH);
  if (lock) ::futimens(lock.get(), nullptr);
  return lock;
}

// Each subject has a byte of one file, so there is nothing to clean up.
sys::Fd ImageStore::take_turn(std::string_view subject, const std::function<void()>& on_wait) const {
  sys::make_directories(directory);
  sys::Fd file = sys::open_file(directory / "turns", O_RDWR | O_CREAT, 0600);
  const off_t byte = sys::parse_number<off_t>(hex_of(digest_of(subject)).substr(0, 15), 16).value_or(0);
  const struct flock range{.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
  if (sys::attempt(::fcntl, file.get(), F_OFD_SETLK, &range) == 0) return file;
  on_wait();
  sys::must("wait for another pull", ::fcntl, file.get(), F_OFD_SETLKW, &range);
  return file;
}

void ImageStore::name(const std::string& digest, const std::string& name, const std::string& version,
                      const std::string& origin) const {
  const auto write = [](const sys::Path& file, const std::string& text) {
    sys::make_directories(file.parent());
    sys::replace_file(file, text);
  };
  const sys::Fd turn = sys::lock_directory(directory);
  if (!origin.empty()) write(plan::image_origin_record(state_directory_, digest), origin + "\n");
  write(plan::image_name_record(state_directory_, name), sys::format("{}\n{}\n", digest, version));
}

void ImageStore::discard(const sys::Paths& locked) const {
  if (locked.empty()) return;
  sys::Paths aside;
  for (const auto& folder : locked) aside.push_back(move_aside(folder));
  with_all_ids(ids, "remove an image", [&] {
    for (const auto& folder : aside) sys::remove_tree(folder);
  });
}

bool ImageStore::remove(const std::string& digest) const {
  const sys::Fd lock = try_lock(directory / digest, LOCK_EX | LOCK_NB);
  if (!lock) return !sys::try_lstat(directory / digest);
  if (plan::find_image_pins(state_directory_).contains(digest)) return false;
  // Without it, a name that led here is fetched anew.
  ::unlink(plan::image_origin_record(state_directory_, digest).c_str());
  discard({directory / digest});
  return true;
}

std::set<std::string> ImageStore::unused_layers() const {
  std::set<std::string> keys;
  for (const auto& entry : sys::list_directory(layers)) {
    if (!entry.name.starts_with('.')) keys.insert(entry.name);
  }
  for (const auto& digest : digests_in(directory)) {
    // Not `layers_of`: a list that can't be read must not pass for an empty one.
    const sys::Path list = directory / digest / "layers";
    const auto text = sys::try_read_file(list);
    if (!text && sys::try_lstat(list)) throw sys::Error(sys::format("cannot read {}", list));
    for (const auto& key : sys::split(text.value_or(""), '\n')) keys.erase(key);
  }
  return keys;
}

void ImageStore::collect_layers() const {
  sweep_leftovers(directory, ids);
  sweep_leftovers(layers, ids);
  constexpr size_t most_locks = 200;
  for (auto candidates = unused_layers(); !candidates.empty();) {
    std::map<std::string, sys::Fd> locks;
    while (!candidates.empty() && locks.size() < most_locks) {
      const std::string key = candidates.extract(candidates.begin()).value();
      if (sys::Fd lock = try_lock(layers / key, LOCK_EX | LOCK_NB)) locks[key] = std::move(lock);
    }
    // A pull may have finished meanwhile.
    sys::Paths unwanted;
    for (const auto& key : unused_layers()) {
      if (locks.contains(key)) unwanted.push_back(layers / key);
    }
    discard(unwanted);
  }
}

// A built image has a reference for a name, as a pulled one has, but no origin.
bool ImageStore::can_fetch_again(const StoredImage& image) const {
  const auto is_unchanged_archive = [&](const std::string& name) {
    const Strings record = lines_in(plan::image_name_record(state_directory_, name));
    const size_t path = name.find(":/");
    return record.size() == 2 && path != std::string::npos &&
           record[1] == plan::archive_version(sys::HostFiles().inspect(sys::Path(name.substr(path + 1))));
  };
  return !origin_of(image.digest).empty() ||
         (!image.names.empty() && std::ranges::all_of(image.names, is_unchanged_archive));
}

bool ImageStore::evict(const std::string& digest) const {
  // Claims are made under a shared lock, so none can be added now.
  const sys::Fd lock = try_lock(directory / digest, LOCK_EX | LOCK_NB);
  if (!lock || claims().contains(digest)) return false;
  discard({directory / digest});
  return true;
}

void ImageStore::evict_down_to(uint64_t cap) const {
  if (total_size() <= cap) return;
  const sys::Fd turn = take_turn("the eviction", [] {});
  collect_layers();
  const auto claimed = claims();
  std::vector<StoredImage> images = list();
  std::ranges::sort(images, {}, &StoredImage::used);
  uint64_t size = total_size();
  Strings gone;
  for (const auto& image : images) {
    if (size <= cap) break;
    if (claimed.contains(image.digest) || !can_fetch_again(image) || !evict(image.digest)) continue;
    gone.push_back(image.names.empty() ? image.digest.substr(0, 19) : image.names[0]);
    collect_layers();
    size = total_size();
  }
  if (!gone.empty()) {
    sys::tell(
        sys::format("to keep the images under {}, removed {}; each is fetched again when it is used, and "
                    "--images-size keeps more",
                    sys::size_text(cap), sys::listed(gone, 20)));
  }
  if (size > cap) {
    sys::tell(
        sys::format("the images take {}, which is over {}, but they are needed or can't be fetched again; "
                    "`hutch images` lists them, and --images-size raises the limit",
                    sys::size_text(size), sys::size_text(cap)));
  }
}

}  // namespace hutch::images
