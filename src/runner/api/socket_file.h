#pragma once

#include "sys/fd.h"
#include "sys/text.h"

namespace hutch::runner {

std::string agent_socket_path(const std::string& runtime_directory, const std::string& id);

// Clients dial these sockets by path. Throws if an agent's would not fit; an empty id stands for the shortest.
void check_socket_length(const std::string& runtime_directory, const std::string& id);

// Removes what is at `path` only if it is a socket, ours, and nobody listens. Throws if something else is there.
void remove_stale_socket(const std::string& path);

// A socket's name in the file system, removed with this object. So is its directory, if it has one of its own.
class SocketFile {
 public:
  SocketFile(std::string path, bool owns_directory);
  // An agent's, which an earlier runner made.
  SocketFile(std::string path, sys::Fd kept)
      : listener(std::move(kept)), path_(std::move(path)), owns_directory_(true) {}
  SocketFile(const SocketFile&) = delete;
  SocketFile& operator=(const SocketFile&) = delete;
  ~SocketFile();

  [[nodiscard]] const std::string& path() const { return path_; }

  sys::Fd listener;

 private:
  std::string path_;
  bool owns_directory_;
};

}  // namespace hutch::runner
