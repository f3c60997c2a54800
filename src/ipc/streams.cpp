#include "ipc/streams.h"

#include <algorithm>

#include "sys/error.h"
#include "sys/files.h"

namespace hutch::ipc {

void check_streams(const std::array<int, 3>& streams) {
  constexpr std::array names{"input", "output", "error"};
  for (size_t i = 0; i < streams.size(); ++i) {
    if (S_ISDIR(sys::stat_of(streams.at(i)).st_mode)) {
      throw sys::Error(
          sys::format("{}{} is a directory, which would lead out of the sandbox; redirect it to a file or /dev/null",
                      "standard ", names.at(i)));
    }
  }
}

std::vector<int> pipes_named_in(const Strings& arguments) {
  constexpr size_t most_pipes = 64;
  std::vector<int> pipes;
  for (const std::string_view argument : arguments) {
    const size_t slash = argument.rfind('/') + 1;
    const auto fd = sys::parse_number<int>(argument.substr(slash));
    const bool is_named =
        argument.substr(0, slash).ends_with("/dev/fd/") || argument.substr(0, slash).ends_with("/proc/self/fd/");
    if (!is_named || fd.value_or(0) <= STDERR_FILENO || ::fcntl(*fd, F_GETFD) == -1 ||
        std::ranges::count(pipes, *fd) > 0)
      continue;
    // Anything else could be reopened through /proc, with all of the caller's rights to it.
    if (S_ISFIFO(sys::stat_of(*fd).st_mode) && pipes.size() < most_pipes) {
      pipes.push_back(*fd);
    } else {
      sys::tell(
          sys::format("descriptor {} stays outside, since only up to {} pipes are passed on; write <(cat FILE), or "
                      "grant the file with --ro",
                      *fd, most_pipes));
    }
  }
  return pipes;
}

}  // namespace hutch::ipc
