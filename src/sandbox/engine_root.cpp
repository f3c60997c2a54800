#include "sandbox/engine_root.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "plan/stack_paths.h"
#include "sys/error.h"
#include "sys/files.h"
#include "sys/mounts.h"

namespace hutch::sandbox {
namespace {

// Adds to a folder of the engine's root what the view has there, and it lacks.
void fill_from_view(int view, int folder, dev_t own_device) {
  for (const auto& [name, type] : sys::list_directory(".", view)) {
    const sys::Fd source = sys::try_open(view, name, O_PATH | O_NOFOLLOW);
    if (!source) continue;
    const mode_t mode = sys::stat_of(source.get()).st_mode;
    const std::string action = "show the engine " + name;
    if (const auto own = sys::try_lstat(name, folder)) {
      if (S_ISDIR(own->st_mode) && own->st_dev == own_device && S_ISDIR(mode))
        fill_from_view(source.get(), sys::open_exact(name, O_PATH, 0, folder).get(), own_device);
    } else if (S_ISLNK(mode)) {
      sys::must(action, ::symlinkat, sys::read_link(name, view).value_or(".").c_str(), folder, name.c_str());
    } else {
      S_ISDIR(mode) ? sys::must(action, ::mkdirat, folder, name.c_str(), 0755)
                    : sys::must(action, ::mknodat, folder, name.c_str(), S_IFREG | 0444, 0);
      sys::attach_mount(sys::clone_tree(source.get(), name).get(), folder, name, name.c_str());
    }
  }
}

}  // namespace

void enter_engine_root() {
  const std::string place(plan::engine_root);
  // podman keeps some things there, and the image's is read-only.
  sys::make_directories(place + "/var/cache", 0755);
  // A mount that is locked can't become the root, but a copy of it can. The view's /run has the original.
  const sys::Fd root = sys::clone_tree(sys::open_exact(place, O_PATH).get(), place);
  const sys::Fd view = sys::open_file("/", O_PATH);
  const sys::Fd run = sys::clone_tree(sys::open_exact("/run", O_PATH).get(), "/run");
  sys::attach_mount(root.get(), sys::open_exact(place, O_PATH).get(), place);
  sys::must("prepare the engine's root", ::mkdirat, root.get(), "run", 0755);
  sys::attach_mount(run.get(), root.get(), "/run", "run");
  fill_from_view(view.get(), root.get(), sys::stat_of(root.get()).st_dev);
  sys::must("enter the engine's root", ::fchdir, root.get());
  sys::must("enter the engine's root", ::syscall, SYS_pivot_root, ".", ".");
  sys::must("leave the image's root", ::umount2, ".", MNT_DETACH);
  sys::must("enter the engine's root", ::chdir, "/");
}

}  // namespace hutch::sandbox
