#include "runner/api/socket_file.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "runner/api/api_error.h"
#include "sys/error.h"
#include "sys/files.h"
#include "sys/path.h"
#include "sys/unix_socket.h"

namespace hutch::runner {

std::string agent_socket_path(const std::string& runtime_directory, const std::string& id) {
  return sys::format("{}/agents/{}/agent.sock", runtime_directory, id);
}

void check_socket_length(const std::string& runtime_directory, const std::string& id) {
  constexpr size_t limit = sizeof(sockaddr_un::sun_path) - 1;  // Most clients need room for a NUL.
  const std::string path = agent_socket_path(runtime_directory, id.empty() ? "x" : id);
  if (path.size() <= limit) return;
  throw ApiError(
      400, "socket_path_too_long",
      sys::format("the socket path {} has {} bytes, and the limit is {}; shorten {} by {}", path, path.size(), limit,
                  id.empty() ? "--runtime-dir" : "the id, or the runner's --runtime-dir,",
                  sys::counted(path.size() - limit, "byte")));
}

void remove_stale_socket(const std::string& path) {
  const auto status = sys::try_lstat(path);
  if (!status) return;
  if (!S_ISSOCK(status->st_mode) || status->st_uid != ::geteuid())
    throw sys::Error(path + " is not a socket of yours; move it away, or choose another --runtime-dir");
  const sys::Fd directory = sys::open_file(sys::parent_path(path), O_PATH);
  if (sys::connect_unix(directory.get(), sys::base_name(path), SOCK_STREAM | SOCK_NONBLOCK) || errno != ECONNREFUSED) {
    throw sys::Error(sys::format("something is listening on {}; stop it, or choose another --runtime-dir", path));
  }
  sys::must("remove " + path, ::unlink, path.c_str());
}

SocketFile::SocketFile(std::string path, bool owns_directory)
    : path_(std::move(path)), owns_directory_(owns_directory) {
  remove_stale_socket(path_);
  const sys::Fd directory = sys::open_private_directory(sys::parent_path(path_), true, "remove it");
  try {
    listener = sys::listen_unix(directory.get(), sys::base_name(path_), SOCK_STREAM | SOCK_NONBLOCK);
  } catch (const sys::Error&) {
    if (owns_directory_) ::rmdir(sys::parent_path(path_).c_str());
    throw;
  }
}

SocketFile::~SocketFile() {
  ::unlink(path_.c_str());
  if (owns_directory_) ::rmdir(sys::parent_path(path_).c_str());
}

}  // namespace hutch::runner
