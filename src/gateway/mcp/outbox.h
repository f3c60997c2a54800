#pragma once

#include "sys/error.h"
#include "sys/fd.h"

namespace hutch::gateway {

// Bytes on their way to a descriptor that may take only some.
struct Outbox {
  // False once nobody reads.
  bool flush(const sys::Fd& to) {
    const ssize_t size = sys::attempt(::write, to.get(), bytes.data() + sent, bytes.size() - sent);
    const bool is_read = size >= 0 || errno == EAGAIN;
    sent = is_read ? sent + std::max<ssize_t>(size, 0) : bytes.size();
    if (sent == bytes.size()) *this = {};
    return is_read;
  }

  std::string bytes;
  size_t sent = 0;
};

}  // namespace hutch::gateway
