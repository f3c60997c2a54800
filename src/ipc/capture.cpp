#include "ipc/capture.h"

#include <sys/mman.h>

#include <algorithm>

#include "sys/error.h"
#include "sys/event_loop.h"
#include "sys/files.h"

namespace hutch::ipc {
namespace {

// Reads one block. Returns its size: 0 at the end, and -1 if there is nothing yet.
ssize_t read_block(int pipe, std::string& into, size_t max_bytes, bool& truncated) {
  std::array<char, 16384> block;
  const ssize_t size = sys::attempt(::read, pipe, block.data(), block.size());
  const size_t wanted = std::max<ssize_t>(size, 0);
  const size_t kept = std::min(wanted, max_bytes - into.size());
  into.append(block.data(), kept);
  truncated |= kept < wanted;
  return size;
}

}  // namespace

Captured capture(const SpawnChannel& spawner, const Spawn& request, const CaptureOptions& options) {
  const sys::Fd input = sys::memory_file(options.input);
  std::array pipes{sys::make_pipe(), sys::make_pipe()};
  Session session(spawner, request, {input.get(), pipes[0].write.get(), pipes[1].write.get()});

  Captured result;
  const auto read_from = [&](size_t i) {
    return read_block(pipes.at(i).read.get(), i == 0 ? result.output : result.errors, options.max_bytes,
                      result.truncated);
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
  result.start_error = std::move(session.start_error);
  result.warnings = std::move(session.warnings);
  return result;
}

}  // namespace hutch::ipc
