#pragma once

#include <memory>
#include <string_view>

namespace hutch::gateway {

// Owns one of OpenSSL's objects.
template <auto release>
struct Releaser {
  void operator()(auto* object) const { release(object); }
};

template <class Object, auto release>
using Owned = std::unique_ptr<Object, Releaser<release>>;

inline const unsigned char* bytes_of(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

}  // namespace hutch::gateway
