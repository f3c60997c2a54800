#include "supervisor/image_import.h"

#include <sys/file.h>

#include <algorithm>

#include "images/digests.h"
#include "images/id_maps.h"
#include "plan/stored_image.h"
#include "planner/files/project.h"
#include "planner/process/containers.h"
#include "supervisor/image_tools.h"
#include "sys/error.h"
#include "sys/walk.h"

namespace hutch::supervisor {
namespace {

using planner::ImageSource;

// Each layer adds to a launch, and before Linux 6.8 an overlay has room for about 60, with those of snapshots.
constexpr size_t most_stored_layers = 32;
// A smaller blob is fetched again: it often recurs on other layers, and would then cost a second round.
constexpr uint64_t least_spared_bytes = 64 << 10;

Strings blobs_of_layer(const sys::Path& layer) {
  Strings blobs = sys::split(sys::try_read_file(layer / "blobs").value_or(""), '\n');
  std::erase_if(blobs, std::not_fn(plan::is_image_digest));
  return blobs;
}

// One image on its way into the store.
class ImageImport {
 public:
  ImageImport(const ImageSource& source, const planner::Site& site, const images::ImageStore& store)
      : source_(source),
        store_(store),
        staging_(store.directory, store.ids),
        tools_(source, site, staging_.path, store.ids) {}

  HeldImage run() {
    for (const auto& layer : sys::list_directory(store_.layers))
      std::ranges::move(blobs_of_layer(store_.layers / layer.name), std::inserter(spared_, spared_.end()));
    image_ = tools_.fetch(spared_);
    sys::Fd hold = store_.hold(image_.digest);
    if (!hold) {
      try {
        provide_layers(most_stored_layers);
      } catch (const sys::Error& error) {
        if (error.fault() != sys::Fault::mount_overlay) throw;
        sys::tell("the store's file system can't be an overlay's upper layer, so this image shares nothing");
        provide_layers(1);
      }
      hold = add_image();
    }
    store_.name(image_.digest, source_.name, source_.version, tools_.origin());
    return {image_.digest, std::move(hold)};
  }

 private:
  // A layer of the store: what one or more of the image's change in all that is below them.
  struct Part {
    std::string key;  // Stands for those below too, and for whether the owners were kept.
    std::vector<ImageDescription::Layer> layers;
    sys::Path place;
    sys::Fd hold;  // Empty while the store lacks it.
  };

  void divide(size_t most_parts) {
    parts_.clear();
    for (const auto& layer : image_.layers)
      (parts_.size() < most_parts ? parts_.emplace_back() : parts_.back()).layers.push_back(layer);
    std::string below = store_.ids ? sys::format("{}:{}", store_.ids->users.first, store_.ids->groups.first) : "";
    for (auto& part : parts_) {
      for (const auto& layer : part.layers) below += " " + layer.content;
      below = part.key = images::hex_of(images::digest_of(below));
      part.place = store_.layers / part.key;
    }
  }

  // Holds those that are stored.
  const Part* first_missing() {
    for (auto& part : parts_) {
      if (!part.hold) part.hold = images::try_lock(part.place, LOCK_SH);
    }
    const auto missing = std::ranges::find_if(parts_, [](const Part& part) { return !part.hold; });
    return missing == parts_.end() ? nullptr : &*missing;
  }

  void provide_layers(size_t most_parts) {
    divide(most_parts);
    // Pulls of images on one new base take turns, so that the first unpacks it for all.
    while (const Part* missing = first_missing()) {
      const sys::Fd turn =
          store_.take_turn(missing->key, [] { sys::tell("waiting for another pull, which has the same layers"); });
      if (first_missing() == missing) add_missing_layers();
    }
    for (const auto& part : parts_) note_blobs(part);
  }

  void add_missing_layers() {
    std::vector<ImageDescription::Layer> wanted;
    for (const auto& part : parts_) {
      if (!part.hold) wanted.insert(wanted.end(), part.layers.begin(), part.layers.end());
    }
    size_t lacking = 0;
    for (const auto& layer : wanted) lacking += spared_.erase(layer.blob);
    // The store has had such a blob, but on top of other layers.
    if (lacking > 0) fetch_again();
    sys::tell(sys::format("unpacking {} of {}", wanted.size(), sys::counted(image_.layers.size(), "layer")));
    tools_.decompress(image_, wanted);

    sys::Paths below;
    std::map<Part*, sys::Path> made;
    for (auto& part : parts_) {
      if (!part.hold) made[&part] = unpack(part, below);
      below.insert(below.begin(), (part.hold ? part.place : made[&part]) / "files");
    }
    images::with_all_ids(store_.ids, "store the image's layers", [&] {
      for (const auto& [part, folder] : made) finish_layer(folder);
    });
    sys::must("store the image", ::syncfs, sys::open_file(staging_.path, O_RDONLY | O_DIRECTORY).get());
    sys::make_directories(store_.layers);
    for (const auto& [part, folder] : made) part->hold = publish(folder, part->place);
  }

  void fetch_again() {
    const std::string digest = image_.digest;
    image_ = tools_.fetch(spared_);
    if (image_.digest != digest) throw sys::Error(sys::format("{} changed while it was read; try again", source_.name));
  }

  sys::Path unpack(const Part& part, const sys::Paths& below) {
    sys::Path folder = staging_.path / part.key;
    sys::make_directories(folder / "files");
    Strings contents;
    for (const auto& layer : part.layers) contents.push_back(layer.content);
    tools_.unpack(contents, below, folder / "files");
    return folder;
  }

  // The top is / for every user, and the caller must be able to look into it.
  static void finish_layer(const sys::Path& folder) {
    const sys::Path files = folder / "files";
    sys::must("store a layer", ::chown, files.c_str(), ::geteuid(), ::getegid());
    sys::must("store a layer", ::chmod, files.c_str(), 0755);
    sys::replace_file(folder / "size", sys::format("{}\n", sys::disk_usage(folder)), false);
  }

  // Returns the hold on it, or on the same that another pull has put there first.
  static sys::Fd publish(const sys::Path& folder, const sys::Path& place) {
    for (sys::Fd own = images::try_lock(folder, LOCK_SH);;) {
      if (::rename(folder.c_str(), place.c_str()) == 0) return own;
      if (errno != ENOTEMPTY && errno != EEXIST) sys::fail("store the image");
      if (sys::Fd other = images::try_lock(place, LOCK_SH)) return other;
      if (sys::try_lstat(place) && !sys::try_open(AT_FDCWD, place, O_RDONLY | O_DIRECTORY))
        sys::fail("open " + place.text());
    }
  }

  static void note_blobs(const Part& part) {
    Strings blobs = blobs_of_layer(part.place);
    const size_t known = blobs.size();
    constexpr size_t most_blobs = 200;
    for (const auto& layer : part.layers) {
      if (layer.size >= least_spared_bytes && blobs.size() < most_blobs && !sys::contains(blobs, layer.blob))
        blobs.push_back(layer.blob);
    }
    if (blobs.size() != known) sys::replace_file(part.place / "blobs", sys::join(blobs, "\n") + "\n", false);
  }

  sys::Fd add_image() {
    const sys::Path folder = staging_.path / "image";
    sys::make_directories(folder);
    std::string keys;
    for (const auto& part : parts_) keys.insert(0, part.key + "\n");
    sys::replace_file(folder / "layers", keys);
    sys::replace_file(folder / "environment", image_.environment);
    // After a power failure, no image may be there without its layers.
    for (const auto& directory : {store_.layers, folder})
      sys::must("store the image", ::fsync, sys::open_file(directory, O_RDONLY | O_DIRECTORY).get());
    return publish(folder, store_.directory / image_.digest);
  }

  const ImageSource& source_;
  const images::ImageStore& store_;
  images::Staging staging_;
  ImageTools tools_;
  std::set<std::string> spared_;
  ImageDescription image_;
  std::vector<Part> parts_;
};

// Root's changes lie on one image, and don't follow its name.
void tell_of_changes_left_on(const std::string& digest, const std::string& name, const images::ImageStore& store) {
  const images::Claim claim = store.claims()[digest];
  Strings places = claim.projects;
  for (const auto& draft : claim.drafts) places.push_back("the draft " + draft);
  if (places.empty()) return;
  const std::string origin = store.origin_of(digest);
  sys::tell(sys::format("{} now names another image, which lacks what was installed for {}; install that again{}", name,
                        sys::listed(places), origin.empty() ? "" : ", or use --image " + sys::shell_word(origin)));
}

[[noreturn]] void refuse_pinned(const ImageSource& source, const std::string& why) {
  const plan::ImagePin& pin = *source.pin;
  throw sys::Error(sys::format("the sandbox's files rest on the image {} as it was ({}), which is not stored here: {}",
                               pin.name.empty() ? source.name : pin.name, pin.digest, why));
}

HeldImage import_pinned(const ImageSource& source, const planner::Site& site, uint64_t cap) {
  const plan::ImagePin& pin = *source.pin;
  const std::string fix = "; load that very image with `hutch images pull`, or make a new sandbox";
  // The name of a built image means something else in a registry.
  const bool can_try_name =
      source.kind != ImageSource::Kind::reference || (pin.name.empty() && plan::is_image_reference(source.name));
  const auto meant = source.recorded_digest(site);
  if (pin.origin.empty() && (!can_try_name || (meant && meant != pin.digest)))
    refuse_pinned(source, "it came from no registry" + fix);
  HeldImage image;
  try {
    image = import_image(pin.origin.empty() ? source : ImageSource{.name = pin.origin}, site, cap);
  } catch (const sys::Error& error) {
    refuse_pinned(source, error.what() + fix);
  }
  if (image.digest != pin.digest) refuse_pinned(source, "its source now gives " + image.digest + fix);
  return image;
}

HeldImage import_unpinned(const ImageSource& source, const planner::Site& site, const images::ImageStore& store,
                          uint64_t cap) {
  const auto evicted = source.kind == ImageSource::Kind::reference ? source.recorded_digest(site) : std::nullopt;
  const std::string origin = evicted ? store.origin_of(*evicted) : "";
  if (origin.empty()) return import_image(source, site, cap);
  // An eviction must not move a tag.
  try {
    HeldImage image = import_image({.name = origin}, site, cap);
    store.name(image.digest, source.name, "", "");
    return image;
  } catch (const sys::Error& error) {
    throw sys::Error(sys::format("{}; for what the name means today: hutch images pull {}", error.what(),
                                 sys::shell_word(source.name)));
  }
}

HeldImage hold_if_stored(const ImageSource& source, const planner::Site& site, const images::ImageStore& store) {
  const auto digest = source.pin ? source.pin->digest : source.recorded_digest(site);
  return digest ? HeldImage{*digest, store.hold(*digest)} : HeldImage{};
}

}  // namespace

std::optional<plan::SubordinateIds> usable_subordinate_ids(const config::Caller& caller) try {
  return caller.uid == 0 ? std::nullopt : std::optional(planner::find_subordinate_ids(sys::HostFiles(), caller));
} catch (const sys::Error&) {
  return std::nullopt;
}

HeldImage import_image(const ImageSource& source, const planner::Site& site, uint64_t cap) {
  const images::ImageStore store(site.state_directory, usable_subordinate_ids(site.caller));
  sys::tell(sys::format("fetching the image {}", source.name));
  const std::string before = store.digest_named(source.name);
  HeldImage image = ImageImport(source, site, store).run();
  if (!before.empty() && before != image.digest) tell_of_changes_left_on(before, source.name, store);
  try {
    store.evict_down_to(cap);
  } catch (const sys::Error& error) {
    sys::tell(sys::format("no more images were evicted: {}", error.what()));
  }
  return image;
}

sys::Fd provide_image(const config::Policy& policy, const config::Caller& caller) {
  if (!policy.image) return {};
  const sys::HostFiles files;
  const auto facts = planner::Facts::of_host(files, caller);
  const planner::Site site = planner::make_site(policy, facts, planner::find_project(policy, facts).top.path);
  const ImageSource source = planner::find_image_of_run(policy, site);
  if (source.kind == ImageSource::Kind::directory) return {};
  const images::ImageStore store(site.state_directory, std::nullopt);
  HeldImage image = hold_if_stored(source, site, store);
  if (!image.hold) {
    const sys::Fd turn = store.take_turn(source.pin ? source.pin->digest : source.name, [&] {
      sys::tell(sys::format("waiting for another run, which is fetching the image {}", source.name));
    });
    image = hold_if_stored(source, site, store);
    const uint64_t cap = policy.images_size;
    if (!image.hold) image = source.pin ? import_pinned(source, site, cap) : import_unpinned(source, site, store, cap);
  }
  if (planner::pins_its_image(policy))
    plan::write_image_pin(site.state_directory, site.kept, {image.digest, source.name, store.origin_of(image.digest)});
  return std::move(image.hold);
}

}  // namespace hutch::supervisor
