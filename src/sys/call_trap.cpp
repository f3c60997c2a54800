#include "sys/call_trap.h"

#include <fcntl.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include <array>
#include <climits>

#include "sys/error.h"

namespace hutch::sys {
namespace {

// Empty if it can't be read. The first read is short, since most paths are.
std::string path_in_memory(pid_t pid, uint64_t address) {
  std::array<char, PATH_MAX> text;
  for (const size_t size : {size_t{256}, text.size()}) {
    const iovec here{.iov_base = text.data(), .iov_len = size};
    // NOLINTNEXTLINE(performance-no-int-to-ptr): an address in another process.
    const iovec there{.iov_base = reinterpret_cast<void*>(address), .iov_len = size};
    const std::string_view read(text.data(), std::max<ssize_t>(::process_vm_readv(pid, &here, 1, &there, 1, 0), 0));
    if (const size_t end = read.find('\0'); end != std::string_view::npos) return std::string(read.substr(0, end));
  }
  return "";
}

TrappedCall::Kind kind_of_open(int flags) {
  using enum TrappedCall::Kind;
  if ((flags & (O_CREAT | O_ACCMODE | O_CLOEXEC)) == (O_CREAT | O_WRONLY)) return create;
  if ((flags & ~O_CLOEXEC) == O_RDONLY) return read;
  return (flags & (O_CREAT | O_ACCMODE)) == O_RDONLY ? look : write;
}

TrappedCall decode_call(const seccomp_notif& note) {
  using Kind = TrappedCall::Kind;
  const auto pid = static_cast<pid_t>(note.pid);
  const auto number = [&](int index) { return static_cast<int>(note.data.args[index]); };
  const auto here = [&](int index) { return TrappedCall::Operand{AT_FDCWD, note.data.args[index]}; };
  const auto at = [&](int index) { return TrappedCall::Operand{number(index), note.data.args[index + 1]}; };
  const auto mode = [&](int index) { return static_cast<mode_t>(number(index) & 0777); };
  // clang-format off
  switch (note.data.nr) {
#ifdef SYS_unlink
    case SYS_unlink: return {note.id, pid, Kind::unlink, here(0)};
    case SYS_rmdir: return {note.id, pid, Kind::rmdir, here(0)};
    case SYS_mkdir: return {note.id, pid, Kind::mkdir, here(0), {}, 0, mode(1)};
    case SYS_rename: return {note.id, pid, Kind::rename, here(0), here(1)};
    case SYS_open: return {note.id, pid, (number(1) & (O_CREAT | O_ACCMODE)) == O_RDONLY ? Kind::look : Kind::write, here(0), {}, number(1)};
    case SYS_stat: case SYS_lstat: case SYS_access:
#endif
    case SYS_execve: case SYS_chdir: return {note.id, pid, Kind::look, here(0)};
    case SYS_newfstatat: case SYS_statx: case SYS_faccessat: case SYS_faccessat2: case SYS_openat2: return {note.id, pid, Kind::look, at(0)};
    case SYS_unlinkat: return {note.id, pid, (number(2) & AT_REMOVEDIR) != 0 ? Kind::rmdir : Kind::unlink, at(0)};
    case SYS_mkdirat: return {note.id, pid, Kind::mkdir, at(0), {}, 0, mode(2)};
    case SYS_renameat: return {note.id, pid, Kind::rename, at(0), at(2)};
    case SYS_renameat2: return {note.id, pid, Kind::rename, at(0), at(2), number(4)};
    case SYS_openat: return {note.id, pid, kind_of_open(number(2)), at(0), {}, number(2), mode(3)};
    default: return {note.id, pid};
  }
  // clang-format on
}

// It fails only if the caller has gone.
void answer_call(int listener, seccomp_notif_resp answer) {
  attempt(::ioctl, listener, SECCOMP_IOCTL_NOTIF_SEND, &answer);
}

}  // namespace

void TrappedCall::read_paths() {
  for (Operand* operand : {&first, &second}) {
    if (operand->address != 0) operand->path = path_in_memory(pid, operand->address);
  }
}

CallTrap::CallTrap(Fd listener) : listener_(std::move(listener)) {
  // From Linux 6.6, the two sides hand one processor back and forth, which is several times faster.
  constexpr unsigned long set_flags = SECCOMP_IOW(4, uint64_t);
  constexpr unsigned long wake_up_in_step = 1;
  ::ioctl(fd(), set_flags, wake_up_in_step);
}

std::optional<TrappedCall> CallTrap::receive() const {
  seccomp_notif note{};
  if (attempt(::ioctl, fd(), SECCOMP_IOCTL_NOTIF_RECV, &note) == -1) return std::nullopt;
  return decode_call(note);
}

bool CallTrap::is_waiting(const TrappedCall& call) const {
  return attempt(::ioctl, fd(), SECCOMP_IOCTL_NOTIF_ID_VALID, &call.id) == 0;
}

bool CallTrap::has_ended() const {
  pollfd state{.fd = fd(), .events = 0, .revents = 0};
  return attempt(::poll, &state, 1, 0) == 1 && (state.revents & POLLHUP) != 0;
}

void CallTrap::proceed(const TrappedCall& call) const {
  answer_call(fd(), {.id = call.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE});
}

void CallTrap::finish(const TrappedCall& call, int error) const { answer_call(fd(), {.id = call.id, .error = -error}); }

void CallTrap::finish_with(const TrappedCall& call, const Fd& file) const {
  seccomp_notif_addfd gift{.id = call.id, .srcfd = static_cast<uint32_t>(file.get())};
  const int number = attempt(::ioctl, fd(), SECCOMP_IOCTL_NOTIF_ADDFD, &gift);
  number == -1 ? finish(call, errno) : answer_call(fd(), {.id = call.id, .val = number});
}

}  // namespace hutch::sys
