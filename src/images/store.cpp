#include "images/store.h"

#include <sys/file.h>

#include "sys/error.h"
#include "sys/files.h"

namespace hutch::images {

sys::Fd lock_store(const std::string& images_directory) {
  sys::make_directories(images_directory);
  sys::Fd lock = sys::open_file(images_directory, O_RDONLY | O_DIRECTORY);
  if (sys::attempt(::flock, lock.get(), LOCK_EX | LOCK_NB) == -1) {
    throw sys::Error(
        "this project's image store is in use by another run with --containers; use `hutch exec` to join it, or wait");
  }
  return lock;
}

}  // namespace hutch::images
