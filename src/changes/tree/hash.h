#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string>

namespace hutch::changes {

// The BLAKE2b-256 hash of some content. A command chooses the content, so it must not be able to forge one.
using Digest = std::array<unsigned char, 32>;
// The same in hex.
using ObjectId = std::string;

ObjectId id_of(const Digest& digest);
// Nothing for a name that is no hash.
std::optional<Digest> digest_in(const ObjectId& id);

Digest digest_of(std::string_view bytes);
inline ObjectId hash_of_text(std::string_view text) { return id_of(digest_of(text)); }

struct Hashed {
  ObjectId id;
  int64_t size = 0;
};
Hashed hash_up_to(int file, int64_t size);
// Empty if it can't be read.
ObjectId hash_of_file(const std::string& path);

// Reads up to `size` bytes, and returns how many there were.
int64_t for_each_block(int file, int64_t size, const std::function<void(std::string_view)>& take);
// Those from `offset` on.
std::string read_at(int file, int64_t offset, size_t size);

}  // namespace hutch::changes
