#pragma once

#include <cstdint>
#include <string>

// Between the gateway and the helpers that git and ssh start inside. A helper sends one frame, whose
// words each end in a NUL, and then its standard input as it is. It gets frames back.
namespace hutch::ipc {

enum class Frame : char {
  ssh = 's',         // Destination, port, command, and git's protocol.
  sign = 'g',        // No words.
  known_host = 'k',  // The host, as known_hosts spells it.
  output = 'o',
  errors = 'e',
  exit = 'x',      // One byte.
  not_lent = 'n',  // The helper should run ssh itself.
};

constexpr size_t frame_header_bytes = 4;
constexpr size_t max_helper_request_bytes = 4096;

// At most 16 MiB.
inline std::string frame_of(Frame kind, std::string_view body) {
  const size_t size = body.size();
  return std::string{static_cast<char>(kind), static_cast<char>(size >> 16), static_cast<char>(size >> 8),
                     static_cast<char>(size)}
      .append(body);
}

inline size_t frame_size(std::string_view header) {
  size_t size = 0;
  for (const char byte : header.substr(1, 3)) size = (size << 8) | static_cast<unsigned char>(byte);
  return size;
}

}  // namespace hutch::ipc
