#include "runner/agents/spool.h"

#include "runner/agents/own_files.h"
#include "sys/error.h"

namespace hutch::runner {

bool Spool::add(std::string_view bytes) try {
  const size_t fitting = std::min(bytes.size(), block_bytes - first_.size());
  first_ += bytes.substr(0, fitting);
  bytes.remove_prefix(fitting);
  if (bytes.empty() || is_full_) return !is_full_;
  if (!rest_) rest_ = open_scratch_file(service_);
  sys::write_all(rest_.get(), bytes);
  bytes_on_disk_ += bytes.size();
  return true;
} catch (const sys::Error& error) {
  if (error.code() != ENOSPC && error.code() != EDQUOT) throw;
  is_full_ = true;
  return false;
}

void Spool::read(const std::function<void(std::string_view)>& take) const {
  take(first_);
  std::string block;
  for (size_t at = 0; at < bytes_on_disk_; at += block_bytes) {
    block.resize(std::min(block_bytes, bytes_on_disk_ - at));
    sys::must("read a command's output", ::pread, rest_.get(), block.data(), block.size(), at);
    take(block);
  }
}

}  // namespace hutch::runner
