#pragma once

#include "sys/event_loop.h"

namespace hutch::supervisor {

// A sandbox's output since it was first detached: the newest part in PATH, and the part before it in PATH.1.
class OutputLog {
 public:
  static constexpr size_t part_bytes = size_t{4} << 20;

  OutputLog(sys::EventLoop& loop, std::string path);

  // The pipe for the command to write to.
  [[nodiscard]] int inlet() const { return pipe_.write.get(); }
  void append(std::string_view text);
  void drain();

 private:
  bool copy_block();

  std::string path_;
  sys::Pipe pipe_;
  sys::Fd file_;
  size_t size_ = 0;
  sys::Watch watch_;
};

}  // namespace hutch::supervisor
