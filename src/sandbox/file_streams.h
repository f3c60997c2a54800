#pragma once

#include <list>

#include "sys/event_loop.h"

namespace hutch::sandbox {

// A file that the command holds can be opened again through /proc, with all of its owner's rights. So the command gets
// a pipe in place of one that the caller opened only to read or only to write, and init carries the bytes.
class FileStreams {
 public:
  explicit FileStreams(sys::EventLoop& loop) : loop_(loop) {}

  // Replaces those of the first three descriptors that need it.
  void interpose(uint64_t command, std::vector<sys::Fd>& streams);
  // Once the command has ended: writes its last output, and leaves its input's offset after what it read. Returns the
  // errno of a read or write that failed, or 0.
  int settle(uint64_t command);

 private:
  struct Stream {
    uint64_t command = 0;
    sys::Fd file;
    sys::Pipe pipe;
    bool is_input = false;
    off_t offset = 0;  // Of the input.
    int error = 0;
    sys::Watch watch;
  };

  static void feed(Stream& stream);
  // The number of bytes that it has carried.
  static size_t collect(Stream& stream);

  sys::EventLoop& loop_;
  std::list<Stream> streams_;
};

}  // namespace hutch::sandbox
