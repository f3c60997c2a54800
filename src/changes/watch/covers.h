#pragma once

#include "ipc/watch_messages.h"

namespace hutch::changes {

// The engine's way to have new copies mounted in the sandbox. The mount watch does it.
class Covers {
 public:
  // Before this process is confined. Without a channel, nothing can be covered.
  explicit Covers(sys::Fd channel);

  // The folder in which the copies are made. -1 if there is none.
  [[nodiscard]] int folder() const { return folder_.get(); }
  uint32_t next_slot() { return next_slot_++; }
  static std::string name_of(uint32_t slot);

  // False if it is not covered.
  bool place(const ipc::CoverPath& order) const;

 private:
  ipc::CoverChannel channel_;
  sys::Fd folder_;
  uint32_t next_slot_ = ipc::CoverPath::first_new_slot;
};

}  // namespace hutch::changes
