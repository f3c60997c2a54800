#pragma once

#include "runner/service.h"

// The runner's folders beside its store. A sandbox may have given what is in them any mode or owner.
namespace hutch::runner {

// The state that a sandbox shares with no other, such as a guest's home.
inline sys::Path own_files_of(const Service& service, const std::string& sandbox) {
  return service.real_state_directory / "private" / sandbox;
}
inline sys::Path layer_files_of(const Service& service, const std::string& layer) {
  return service.real_state_directory / "snapshots" / layer;
}
// For a sandbox that may end while no runner is there.
inline sys::Path report_file_of(const Service& service, const std::string& sandbox) {
  return service.real_state_directory / "reports" / sandbox;
}

void remove_files(const Service& service, const sys::Path& tree);
// The bytes of each, in order.
std::vector<uint64_t> measure_files(const Service& service, const sys::Paths& trees);
// A file without a name, on the store's disk.
sys::Fd open_scratch_file(const Service& service);

}  // namespace hutch::runner
