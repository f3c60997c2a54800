#include "runner/api/token.h"

#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>

#include <algorithm>

#include "http/base64.h"
#include "sys/error.h"
#include "sys/files.h"

namespace hutch::runner {

std::string sha256(std::string_view bytes) {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  ::SHA256(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(),
           reinterpret_cast<unsigned char*>(digest.data()));
  return digest;
}

bool is_same_secret(std::string_view one, std::string_view other) {
  return ::CRYPTO_memcmp(sha256(one).data(), sha256(other).data(), SHA256_DIGEST_LENGTH) == 0;
}

Token::Token(const std::string& file) : text_(sys::trim(sys::without_byte_order_mark(sys::read_file(file, 4096)))) {
  constexpr size_t least_bytes = 16;
  if (text_.size() < least_bytes || !std::ranges::all_of(text_, [](char c) { return c > ' ' && c < 127; })) {
    throw sys::Error(
        sys::format("cannot use {}: expected one word of at least {} ASCII characters; make one with "
                    "`openssl rand -hex 32`",
                    file, least_bytes));
  }
  if ((sys::try_lstat(file).value_or(sys::Stat{}).st_mode & S_IROTH) != 0)
    sys::tell(sys::format("other users may be able to read the token; run: chmod 600 {}", sys::shell_word(file)));
}

bool Token::matches(std::string_view given) const { return is_same_secret(text_, given); }

std::string Token::derived(const std::string& purpose) const {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  ::HMAC(::EVP_sha256(), text_.data(), static_cast<int>(text_.size()),
         reinterpret_cast<const unsigned char*>(purpose.data()), purpose.size(),
         reinterpret_cast<unsigned char*>(digest.data()), nullptr);
  return http::to_base64_url(digest);
}

}  // namespace hutch::runner
