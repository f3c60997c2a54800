#include "changes/watch/covers.h"

#include "sandbox/mount_sources.h"

namespace hutch::changes {

Covers::Covers(sys::Fd channel) : channel_(std::move(channel)) {
  auto answer = channel_.send(ipc::OpenScratch{}) ? channel_.receive() : std::nullopt;
  if (answer && !answer->descriptors.empty()) folder_ = std::move(answer->descriptors[0]);
}

std::string Covers::name_of(uint32_t slot) {
  return sandbox::Scratch::name_of({.kind = plan::MountStep::Kind::copy, .is_loose = true, .slot = slot});
}

bool Covers::place(const ipc::CoverPath& order) const {
  auto answer = channel_.send(order) ? channel_.receive() : std::nullopt;
  const auto* covered = answer ? answer->as<ipc::Covered>() : nullptr;
  return covered != nullptr && covered->is_done;
}

}  // namespace hutch::changes
