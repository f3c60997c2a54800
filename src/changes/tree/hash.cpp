#include "changes/tree/hash.h"

#include <sodium.h>

#include "sys/error.h"
#include "sys/files.h"

namespace hutch::changes {
namespace {

class Hash {
 public:
  Hash() {
    static const bool has_started = ::sodium_init() >= 0;
    if (!has_started) throw sys::Error("cannot start libsodium");
    ::crypto_generichash_init(&state_, nullptr, 0, Digest().size());
  }

  Hash& add(std::string_view bytes) {
    ::crypto_generichash_update(&state_, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
    return *this;
  }

  Digest finish() {
    Digest digest{};
    ::crypto_generichash_final(&state_, digest.data(), digest.size());
    return digest;
  }

 private:
  crypto_generichash_state state_{};
};

}  // namespace

ObjectId id_of(const Digest& digest) {
  ObjectId id(2 * digest.size(), '\0');
  ::sodium_bin2hex(id.data(), id.size() + 1, digest.data(), digest.size());
  return id;
}

std::optional<Digest> digest_in(const ObjectId& id) {
  Digest digest{};
  if (id.size() != 2 * digest.size() ||
      ::sodium_hex2bin(digest.data(), digest.size(), id.data(), id.size(), nullptr, nullptr, nullptr) != 0)
    return std::nullopt;
  return digest;
}

Digest digest_of(std::string_view bytes) { return Hash().add(bytes).finish(); }

Hashed hash_up_to(int file, int64_t size) {
  Hash hash;
  size = for_each_block(file, size, [&](std::string_view block) { hash.add(block); });
  return {id_of(hash.finish()), size};
}

ObjectId hash_of_file(const std::string& path) {
  const sys::Fd file = sys::try_open_exact(path, O_RDONLY | O_NONBLOCK);
  const sys::Stat status = file ? sys::stat_of(file.get()) : sys::Stat{};
  return S_ISREG(status.st_mode) ? hash_up_to(file.get(), status.st_size).id : "";
}

int64_t for_each_block(int file, int64_t size, const std::function<void(std::string_view)>& take) {
  constexpr int64_t block_bytes = int64_t{1} << 20;
  std::string block(std::min(size, block_bytes), '\0');
  int64_t done = 0;
  while (done < size) {
    const ssize_t got = sys::must("read a file", ::pread, file, block.data(), std::min(size - done, block_bytes), done);
    if (got == 0) break;
    take(std::string_view(block).substr(0, got));
    done += got;
  }
  return done;
}

std::string read_at(int file, int64_t offset, size_t size) {
  std::string bytes(size, '\0');
  size_t done = 0;
  for (ssize_t got = 1; done < size && got > 0; done += got)
    got = sys::must("read a file", ::pread, file, bytes.data() + done, size - done, offset + done);
  bytes.resize(done);
  return bytes;
}

}  // namespace hutch::changes
