#include "protect/quarantine.h"

#include <cstdio>

#include "sys/copy.h"
#include "sys/error.h"
#include "sys/files.h"
#include "sys/path.h"

namespace hutch::protect {
namespace {

// The command may have taken away the write permission that a move needs.
class Unlocked {
 public:
  explicit Unlocked(int directory) : path_(sys::descriptor_path(directory)), mode_(sys::stat_of(directory).st_mode) {
    if (is_locked()) ::chmod(path_.c_str(), mode_ | S_IRWXU);
  }
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  ~Unlocked() {
    if (is_locked()) ::chmod(path_.c_str(), mode_);
  }

 private:
  [[nodiscard]] bool is_locked() const { return S_ISDIR(mode_) && (mode_ & S_IRWXU) != S_IRWXU; }

  std::string path_;
  mode_t mode_;
};

}  // namespace

std::string move_to_quarantine(const std::string& path, const std::string& quarantine) {
  std::string destination = quarantine + path;
  sys::make_directories(sys::parent_path(destination));
  move_away(path, destination);
  return destination;
}

void move_away(const std::string& path, const std::string& destination) {
  const sys::Fd parent = sys::open_exact(sys::parent_path(path), O_PATH | O_DIRECTORY);
  const Unlocked unlocked_parent(parent.get());
  const sys::Fd entry = sys::open_exact(sys::base_name(path), O_PATH | O_NOFOLLOW, 0, parent.get());
  // A directory needs it too, both for this move and for the one that restores it.
  const mode_t mode = sys::stat_of(entry.get()).st_mode;
  if (S_ISDIR(mode)) ::chmod(sys::descriptor_path(entry.get()).c_str(), mode | S_IRWXU);
  sys::move_tree(parent.get(), sys::base_name(path), AT_FDCWD, destination);
}

}  // namespace hutch::protect
