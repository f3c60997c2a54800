#include "images/store.h"

#include <sys/file.h>

#include "sys/error.h"
#include "sys/files.h"

namespace hutch::images {
namespace {

constexpr const char* sees_layers_mark = "sees-layers";

sys::Fd try_lock_store(const SharedLayers& turn) {
  sys::Fd lock = sys::open_file(turn.directory, O_RDONLY | O_DIRECTORY);
  return sys::attempt(::flock, lock.get(), LOCK_EX | LOCK_NB) == 0 ? std::move(lock) : sys::Fd();
}

}  // namespace

sys::Fd lock_store(const std::string& images_directory) {
  return images_directory.empty() ? sys::Fd() : lock_store(SharedLayers(sys::Path(images_directory)));
}

sys::Fd lock_store(const SharedLayers& turn) {
  sys::Fd lock = try_lock_store(turn);
  if (!lock) {
    throw sys::Error(
        "this project's image store is in use by another run with --containers; use `hutch exec` to join it, add "
        "--draft for a store of your own, or wait");
  }
  sys::open_file(turn.directory / sees_layers_mark, O_RDONLY | O_CREAT, 0600);
  return lock;
}

StoreUse use_of_store(const SharedLayers& turn) {
  if (try_lock_store(turn)) return StoreUse::none;
  return sys::try_lstat(turn.directory / sees_layers_mark) ? StoreUse::by_run : StoreUse::by_earlier_release;
}

}  // namespace hutch::images
