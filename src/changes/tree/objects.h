#pragma once

#include <atomic>

#include "changes/tree/packs.h"
#include "sys/error.h"
#include "sys/files.h"

namespace hutch::changes {

// Contents that are named by their hashes, and never change. Each is a loose file of that name in a folder, or is in a
// pack. Several processes may add at once.
class Objects {
 public:
  explicit Objects(std::string directory) : directory_(std::move(directory)) {}

  // Reads no more than `size` bytes, however the file grows meanwhile.
  Hashed add_file(int file, int64_t size);
  ObjectId add_bytes(std::string_view bytes);
  // Shares the other's loose file. False if it has none.
  bool add_from(const Objects& other, const ObjectId& id);

  // A writer that was cut off leaves a short one, which the next replaces. It may miss a pack that is very new.
  [[nodiscard]] bool has(const ObjectId& id, int64_t size) const;
  [[nodiscard]] std::optional<int64_t> size_of(const ObjectId& id) const;
  // What one of that size takes on the disk.
  [[nodiscard]] uint64_t room_of(const ObjectId& id, int64_t size) const;
  [[nodiscard]] bool is_intact(const ObjectId& id) const;
  // So that it is stored again.
  void forget_if_damaged(const ObjectId& id);
  // Throws unless it is intact.
  [[nodiscard]] std::string read(const ObjectId& id) const;
  // Nothing unless a pack has it intact.
  [[nodiscard]] std::optional<std::string> unpack(const ObjectId& id) const;

  // Removes all others, but for up to `tolerance` bytes in packs. Returns how many of those are left.
  uint64_t keep_only(const IsKept& is_kept, uint64_t tolerance);

  // They are opened when first needed.
  [[nodiscard]] Packs& packs() const;
  // For when another process may have removed some.
  void close_packs() { packs_.reset(); }

  [[nodiscard]] std::string path_of(const ObjectId& id) const { return directory_ + "/" + id; }
  [[nodiscard]] const std::string& directory() const { return directory_; }
  // Where files wait for their names. Nothing may be adding when it is emptied.
  [[nodiscard]] std::string unnamed() const { return directory_ + ".new"; }

  std::atomic<uint64_t> added_bytes = 0;

 private:
  [[nodiscard]] bool is_known_packed(const ObjectId& id) const;
  // Its digest, if any pack has it.
  [[nodiscard]] std::optional<Digest> find_packed(const ObjectId& id) const;
  Hashed add_through_copy(const std::function<Hashed(int copy)>& fill);

  std::string directory_;
  mutable std::optional<Packs> packs_;
};

// What a file of this size takes on a disk.
inline uint64_t on_disk(int64_t size) { return (static_cast<uint64_t>(size) + 4095) / 4096 * 4096; }

}  // namespace hutch::changes
