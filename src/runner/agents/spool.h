#pragma once

#include "runner/service.h"

namespace hutch::runner {

// Bytes that wait to be sent. All but the first block are on the store's disk, so that many at once take little memory.
class Spool {
 public:
  static constexpr size_t block_bytes = size_t{48} * 1024;  // A multiple of 3, so that base64 needs no padding between.

  explicit Spool(const Service& service) : service_(service) {}

  // False if the disk has no room. It then takes nothing more.
  bool add(std::string_view bytes);
  void read(const std::function<void(std::string_view block)>& take) const;
  [[nodiscard]] size_t size() const { return first_.size() + bytes_on_disk_; }

 private:
  const Service& service_;
  std::string first_;
  sys::Fd rest_;
  size_t bytes_on_disk_ = 0;
  bool is_full_ = false;
};

}  // namespace hutch::runner
