#pragma once

#include <set>

#include "images/roots.h"

namespace hutch::images {

struct StoredImage {
  std::string digest;
  Strings names;
  Strings layers;  // Keys, top first. None if it is one tree of its own, as earlier releases stored it.
  int64_t used = 0;
};

// What needs an image, though nothing may be running on it.
struct Claim {
  Strings pins;  // Folders.
  Strings drafts;
  Strings projects;
};

// The store that plan/stored_image.h describes. Whoever uses an image or a layer has a shared lock on its folder.
class ImageStore {
 public:
  ImageStore(sys::Path state_directory, std::optional<plan::SubordinateIds> other_ids);

  [[nodiscard]] std::vector<StoredImage> list() const;
  // The layers that other images have too count in full.
  [[nodiscard]] uint64_t size_of(const StoredImage& image) const;
  [[nodiscard]] uint64_t size_of_layer(const std::string& key) const;
  // What the name last led to, if anything.
  [[nodiscard]] std::string digest_named(const std::string& name) const;
  // Empty if no registry is known to have it.
  [[nodiscard]] std::string origin_of(const std::string& digest) const;
  // By digest.
  [[nodiscard]] std::map<std::string, Claim> claims() const;

  // Keeps an image from being removed, and counts as a use. Empty if it is not stored.
  [[nodiscard]] sys::Fd hold(const std::string& digest) const;
  // Waits until no other process has the turn for `subject`, and calls `on_wait` first if it has to.
  [[nodiscard]] sys::Fd take_turn(std::string_view subject, const std::function<void()>& on_wait) const;
  void name(const std::string& digest, const std::string& name, const std::string& version,
            const std::string& origin) const;

  // False if a run is using it or it is pinned. Its layers stay until `collect_layers`.
  [[nodiscard]] bool remove(const std::string& digest) const;
  // Removes the layers that no image has and no pull is using, and what killed processes left.
  void collect_layers() const;
  // Removes images that nothing needs and that can be fetched again, the least recently used first, and names them.
  void evict_down_to(uint64_t cap) const;

  const sys::Path directory;
  const sys::Path layers;
  const std::optional<plan::SubordinateIds> ids;

 private:
  [[nodiscard]] Strings layers_of(const std::string& digest) const;
  [[nodiscard]] std::set<std::string> unused_layers() const;
  [[nodiscard]] uint64_t total_size() const;
  [[nodiscard]] bool can_fetch_again(const StoredImage& image) const;
  [[nodiscard]] bool evict(const std::string& digest) const;
  void discard(const sys::Paths& locked) const;

  sys::Path state_directory_;
};

}  // namespace hutch::images
