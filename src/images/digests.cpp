#include "images/digests.h"

#include <sodium/crypto_hash_sha256.h>
#include <unistd.h>

#include <array>
#include <vector>

#include "sys/error.h"

namespace hutch::images {
namespace {

using DigestBytes = std::array<unsigned char, crypto_hash_sha256_BYTES>;

std::string spell_digest(const DigestBytes& bytes) {
  std::string text = "sha256:";
  for (const unsigned char byte : bytes) text += sys::format("{:02x}", byte);
  return text;
}

}  // namespace

std::string digest_of(std::string_view bytes) {
  DigestBytes sum{};
  ::crypto_hash_sha256(sum.data(), reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
  return spell_digest(sum);
}

std::string digest_of_file(int file) {
  crypto_hash_sha256_state state;
  ::crypto_hash_sha256_init(&state);
  std::vector<unsigned char> block(size_t{1} << 18);
  while (const ssize_t size = sys::must("read a layer", ::read, file, block.data(), block.size()))
    ::crypto_hash_sha256_update(&state, block.data(), size);
  DigestBytes sum{};
  ::crypto_hash_sha256_final(&state, sum.data());
  return spell_digest(sum);
}

}  // namespace hutch::images
