#include "sandbox/file_streams.h"

#include <linux/magic.h>
#include <sys/ioctl.h>
#include <sys/vfs.h>

#include "sys/error.h"
#include "sys/files.h"

namespace hutch::sandbox {
namespace {

using Block = std::array<char, 65536>;

size_t bytes_waiting_in(const sys::Fd& pipe) {
  int count = 0;
  ::ioctl(pipe.get(), FIONREAD, &count);
  return count;
}

// True if the command can open it by name, and would gain no more by the descriptor. Then `grep -r . > out` must see
// that its output is among its inputs.
bool is_open_anyway(const sys::Fd& file, const sys::Stat& status, int flags) {
  const std::string path = sys::read_link(sys::descriptor_path(file.get())).value_or("");
  const auto named = sys::try_lstat(path);
  if (!named || named->st_dev != status.st_dev || named->st_ino != status.st_ino) return false;
  if ((flags & (O_ACCMODE | O_APPEND)) == O_WRONLY && status.st_size == 0) return true;
  struct statfs system{};
  return ::access(path.c_str(), W_OK) == 0 && ::statfs(path.c_str(), &system) == 0 &&
         system.f_type != OVERLAYFS_SUPER_MAGIC;
}

}  // namespace

void FileStreams::interpose(uint64_t command, std::vector<sys::Fd>& streams) {
  std::erase_if(streams_, [](const Stream& stream) { return stream.command == 0 && !stream.pipe.read; });
  std::optional<std::pair<dev_t, ino_t>> output;
  for (size_t i = 0; i < 3; ++i) {
    const sys::Stat status = sys::stat_of(streams[i].get());
    if (!S_ISREG(status.st_mode) && !S_ISBLK(status.st_mode)) continue;
    const int flags = ::fcntl(streams[i].get(), F_GETFL);
    const int access = flags & O_ACCMODE;
    if (access == O_RDWR || is_open_anyway(streams[i], status, flags)) continue;
    const std::pair identity(status.st_dev, status.st_ino);
    // One pipe for both, so that their order stays.
    if (i == STDERR_FILENO && access == O_WRONLY && output == identity) {
      streams[i] = sys::duplicate(streams[STDOUT_FILENO].get());
      continue;
    }
    if (i == STDOUT_FILENO && access == O_WRONLY) output = identity;
    Stream& stream = streams_.emplace_back(Stream{
        .command = command, .file = std::move(streams[i]), .pipe = sys::make_pipe(), .is_input = access == O_RDONLY});
    if (stream.is_input) {
      stream.offset = std::max<off_t>(::lseek(stream.file.get(), 0, SEEK_CUR), 0);
      streams[i] = sys::duplicate(stream.pipe.read.get());
      sys::set_nonblocking(stream.pipe.write.get());
      stream.watch = loop_.on(stream.pipe.write.get(), [&stream] { feed(stream); }, POLLOUT);
      feed(stream);  // Some programs take an input that isn't ready at once for none.
    } else {
      streams[i] = std::move(stream.pipe.write);
      sys::set_nonblocking(stream.pipe.read.get());
      stream.watch = loop_.on(stream.pipe.read.get(), [&stream] { collect(stream); });
    }
  }
}

void FileStreams::feed(Stream& stream) {
  Block block;
  const ssize_t size = sys::attempt(::pread, stream.file.get(), block.data(), block.size(), stream.offset);
  if (size > 0) {
    stream.offset += std::max<ssize_t>(sys::attempt(::write, stream.pipe.write.get(), block.data(), size), 0);
    return;
  }
  if (size == -1) stream.error = errno;
  stream.watch.reset();
  stream.pipe.write.reset();
}

size_t FileStreams::collect(Stream& stream) {
  Block block;
  const ssize_t size = sys::attempt(::read, stream.pipe.read.get(), block.data(), block.size());
  if (size == -1 && errno == EAGAIN) return 0;
  try {
    if (size > 0) return sys::write_all(stream.file.get(), {block.data(), static_cast<size_t>(size)}), size;
  } catch (const sys::Error& error) {
    stream.error = error.code();
  }
  stream.watch.reset();
  stream.pipe.read.reset();
  stream.file.reset();
  return 0;
}

int FileStreams::settle(uint64_t command) {
  int error = 0;
  for (Stream& stream : streams_) {
    if (stream.command != command) continue;
    stream.command = 0;  // Its children may write on.
    if (stream.is_input) {
      ::lseek(stream.file.get(), stream.offset - static_cast<off_t>(bytes_waiting_in(stream.pipe.read)), SEEK_SET);
      stream.watch.reset();
      stream.pipe = {};
      stream.file.reset();
    }
    for (size_t left = stream.pipe.read ? bytes_waiting_in(stream.pipe.read) : 0; left > 0;) {
      const size_t carried = collect(stream);
      left = carried == 0 ? 0 : left - std::min(left, carried);
    }
    if (error == 0) error = stream.error;
  }
  return error;
}

}  // namespace hutch::sandbox
