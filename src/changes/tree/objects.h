#pragma once

#include <functional>

#include "sys/error.h"
#include "sys/files.h"

namespace hutch::changes {

// The BLAKE2b-256 hash of some content, in hex. A command chooses the content, so it must not be able to forge one.
using ObjectId = std::string;

// A folder of files that are named by their hashes, and never change. Several processes may add at once.
class Objects {
 public:
  explicit Objects(std::string directory) : directory_(std::move(directory)) {}

  struct Added {
    ObjectId id;
    int64_t size = 0;
  };

  // Reads no more than `size` bytes, however the file grows meanwhile.
  Added add_file(int file, int64_t size);
  ObjectId add_bytes(std::string_view bytes);
  // Shares the other's file. False if it has none.
  bool add_from(const Objects& other, const ObjectId& id);

  // A writer that was cut off leaves a short one, which the next replaces.
  [[nodiscard]] bool has(const ObjectId& id, int64_t size) const;
  [[nodiscard]] bool is_intact(const ObjectId& id) const;
  // Throws unless it is intact.
  [[nodiscard]] std::string read(const ObjectId& id) const;
  [[nodiscard]] std::string path_of(const ObjectId& id) const { return directory_ + "/" + id; }
  [[nodiscard]] const std::string& directory() const { return directory_; }
  // Where files wait for their names. Nothing may be adding when it is emptied.
  [[nodiscard]] std::string unnamed() const { return directory_ + ".new"; }

  uint64_t added_bytes = 0;

 private:
  Added add_through_copy(const std::function<Added(int copy)>& fill);

  std::string directory_;
};

// Reads up to `size` bytes, and returns how many there were.
int64_t for_each_block(int file, int64_t size, const std::function<void(std::string_view)>& take);

ObjectId hash_of_text(std::string_view text);
// Empty if it can't be read.
ObjectId hash_of_file(const std::string& path);

// What a file of this size takes on a disk.
inline uint64_t on_disk(int64_t size) { return (static_cast<uint64_t>(size) + 4095) / 4096 * 4096; }

}  // namespace hutch::changes
