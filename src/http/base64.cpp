#include "http/base64.h"

#include <openssl/evp.h>

#include <algorithm>

#include "sys/error.h"

namespace hutch::http {
namespace {

std::string convert(int (*block)(unsigned char*, const unsigned char*, int), std::string_view input) {
  std::string output((input.size() / 3 * 4) + 8, '\0');
  const int size = block(reinterpret_cast<unsigned char*>(output.data()),
                         reinterpret_cast<const unsigned char*>(input.data()), static_cast<int>(input.size()));
  if (size < 0) throw sys::Error("cannot decode base64");
  output.resize(size);
  return output;
}

}  // namespace

std::string to_base64(std::string_view bytes) { return convert(::EVP_EncodeBlock, bytes); }

std::string from_base64(std::string_view text) {
  std::string bytes = convert(::EVP_DecodeBlock, text);
  // OpenSSL decodes the padding too.
  bytes.resize(bytes.size() - std::min<size_t>(bytes.size(), text.ends_with("==") ? 2 : text.ends_with('=') ? 1 : 0));
  return bytes;
}

std::string to_base64_url(std::string_view bytes) {
  std::string text = to_base64(bytes);
  std::ranges::replace(text, '+', '-');
  std::ranges::replace(text, '/', '_');
  std::erase(text, '=');
  return text;
}

std::string from_base64_url(std::string text) {
  std::ranges::replace(text, '-', '+');
  std::ranges::replace(text, '_', '/');
  return from_base64(text.append((4 - (text.size() % 4)) % 4, '='));
}

}  // namespace hutch::http
