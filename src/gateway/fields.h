#pragma once

#include <cstdint>
#include <string>

namespace hutch::gateway {

// Reads the length-prefixed fields of TLS and SSH. Reading past the end gives nothing, and is remembered.
class HeaderFields {
 public:
  HeaderFields(std::string_view bytes, bool& overrun) : rest_(bytes), overrun_(overrun) {}

  std::string_view take(size_t size) {
    overrun_ |= size > rest_.size();
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  size_t number(size_t size) {
    size_t value = 0;
    for (const char byte : take(size)) value = (value << 8) | static_cast<unsigned char>(byte);
    return value;
  }

  std::string_view sized(size_t length_bytes) { return take(number(length_bytes)); }
  HeaderFields nested(size_t length_bytes) { return {sized(length_bytes), overrun_}; }
  [[nodiscard]] bool empty() const { return rest_.empty(); }

 private:
  std::string_view rest_;
  bool& overrun_;
};

inline std::string big_endian(uint64_t number, size_t size) {
  std::string bytes;
  while (size-- > 0) bytes += static_cast<char>(number >> (8 * size));
  return bytes;
}

inline std::string sized_field(std::string_view bytes, size_t length_bytes = 4) {
  return big_endian(bytes.size(), length_bytes).append(bytes);
}

}  // namespace hutch::gateway
