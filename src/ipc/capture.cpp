#include "ipc/capture.h"

#include <sys/mman.h>

#include <algorithm>

#include "sys/error.h"
#include "sys/event_loop.h"
#include "sys/files.h"

namespace hutch::ipc {
namespace {

// Reads one block. Returns its size: 0 at the end, and -1 if there is nothing yet.
ssize_t read_block(int pipe, size_t stream, const OutputSink& take) {
  std::array<char, 16384> block;
  const ssize_t size = sys::attempt(::read, pipe, block.data(), block.size());
  if (size > 0) take(stream, std::string_view(block.data(), size));
  return size;
}

}  // namespace

Captured capture(const SpawnChannel& spawner, const Spawn& request, const CaptureOptions& options) {
  const sys::Fd input = sys::memory_file(options.input);
  std::array pipes{sys::make_pipe(), sys::make_pipe()};
  Session session(spawner, request, {input.get(), pipes[0].write.get(), pipes[1].write.get()});

  Captured result;
  const OutputSink keep = [&](size_t stream, std::string_view block) {
    std::string& kept = stream == 0 ? result.output : result.errors;
    result.truncated |= block.size() > options.max_bytes - kept.size();
    kept += block.substr(0, options.max_bytes - kept.size());
  };
  const auto read_from = [&](size_t i) {
    return read_block(pipes.at(i).read.get(), i, options.take ? options.take : keep);
  };
  sys::EventLoop loop;
  std::array<sys::Watch, 2> readers;
  for (size_t i = 0; i < 2; ++i) {
    pipes.at(i).write.reset();
    sys::set_nonblocking(pipes.at(i).read.get());
    readers.at(i) = loop.on(pipes.at(i).read.get(), [&, i] {
      if (read_from(i) == 0) readers.at(i).reset();
    });
  }
  const sys::Watch news = loop.on(session.fd(), [&] { session.advance(); });
  const sys::Watch deadline = options.deadline.count() == 0 ? sys::Watch() : loop.after(options.deadline, [&] {
    result.timed_out = !session.finished();
    session.signal(SIGKILL);
  });
  while (!session.finished()) loop.run_once();
  // At most the mebibyte that a pipe can hold: a surviving child may write for ever.
  for (size_t i = 0; i < 2; ++i) {
    for (int blocks = 0; blocks < 64 && read_from(i) > 0;) ++blocks;
  }
  result.wait_status = session.wait_status.value_or(0);
  result.timed_out |= session.is_timed_out;
  result.start_error = std::move(session.start_error);
  result.warnings = std::move(session.warnings);
  return result;
}

}  // namespace hutch::ipc
