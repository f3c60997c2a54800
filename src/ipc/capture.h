#pragma once

#include "ipc/session.h"
#include "sys/process.h"

namespace hutch::ipc {

// It gets each block of stream 0, the output, and of stream 1, the errors.
using OutputSink = std::function<void(size_t stream, std::string_view block)>;

struct CaptureOptions {
  std::string_view input;
  Milliseconds deadline{0};  // Zero means none.
  size_t max_bytes = 0;      // For each stream. The rest is read and dropped.
  OutputSink take = {};      // If set, it gets all of the output instead.
};

struct Captured {
  int wait_status = 0;
  bool timed_out = false;
  bool truncated = false;
  std::string output;
  std::string errors;
  std::string start_error;
  Strings warnings;

  [[nodiscard]] bool succeeded() const { return wait_status == 0 && !timed_out && !truncated; }
};

// Runs a command to its end, or kills it at the deadline. A child that holds its pipes delays nothing.
Captured capture(const SpawnChannel& spawner, const Spawn& request, const CaptureOptions& options);

}  // namespace hutch::ipc
