#include "supervisor/terminal/output_log.h"

#include <cstdio>

#include "sys/error.h"
#include "sys/files.h"
#include "sys/path.h"

namespace hutch::supervisor {

OutputLog::OutputLog(sys::EventLoop& loop, std::string path) : path_(std::move(path)), pipe_(sys::make_pipe()) {
  sys::make_directories(sys::parent_path(path_));
  for (const char* suffix : {"", ".1"}) sys::remove_tree(path_ + suffix);
  file_ = sys::open_file(path_, O_WRONLY | O_CREAT | O_EXCL, 0600);
  sys::set_nonblocking(pipe_.read.get());
  watch_ = loop.on(pipe_.read.get(), [this] { copy_block(); });
}

// A full disk loses output, and must not end the run.
void OutputLog::append(std::string_view text) {
  if (size_ + text.size() > part_bytes) {
    ::rename(path_.c_str(), (path_ + ".1").c_str());
    file_ = sys::try_open(AT_FDCWD, path_, O_WRONLY | O_CREAT | O_TRUNC, 0, 0600);
    size_ = 0;
  }
  sys::attempt(::write, file_.get(), text.data(), text.size());
  size_ += text.size();
}

bool OutputLog::copy_block() {
  std::array<char, 16384> block;
  const ssize_t size = sys::attempt(::read, pipe_.read.get(), block.data(), block.size());
  if (size > 0) append({block.data(), static_cast<size_t>(size)});
  return size > 0;
}

void OutputLog::drain() {
  for (int blocks = 0; blocks < 64 && copy_block();) ++blocks;
}

}  // namespace hutch::supervisor
