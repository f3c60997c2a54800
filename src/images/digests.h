#pragma once

#include <string>
#include <string_view>

// Digests as OCI spells them: "sha256:HEX".
namespace hutch::images {

std::string digest_of(std::string_view bytes);
// Of the rest of a file.
std::string digest_of_file(int file);

inline std::string hex_of(const std::string& digest) { return digest.substr(digest.find(':') + 1); }

}  // namespace hutch::images
