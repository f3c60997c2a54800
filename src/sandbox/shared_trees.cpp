#include "sandbox/shared_trees.h"

#include <poll.h>
#include <sched.h>

#include "sys/error.h"
#include "sys/files.h"
#include "sys/mounts.h"
#include "sys/process.h"

namespace hutch::sandbox {
namespace {

void within_view(int mount_namespace, const std::function<void()>& work) {
  sys::run_in_borrowed_process([&] {
    sys::enter_owner_of(mount_namespace);
    sys::must("enter the sandbox", ::setns, mount_namespace, CLONE_NEWNS);
    work();
  });
}

}  // namespace

void share_trees(int from, int to, const std::vector<plan::SharedTree>& trees) {
  constexpr int most_tries = 20;
  const sys::Fd proc = sys::open_file("/proc", O_PATH);
  for (int tries = 0; tries < most_tries; ++tries) {
    sys::Fd mount_table;
    std::vector<sys::Fd> clones;
    within_view(from, [&] {
      mount_table = sys::open_file("self/mounts", O_RDONLY, 0, proc.get());
      for (const auto& tree : trees) {
        const sys::Fd top = sys::open_exact(tree.path, O_PATH);
        sys::restrict_mount(top.get(), 0, true, tree.path, MS_SHARED);
      }
      // That counts as a change, which this takes note of.
      sys::wait_readable(mount_table.get(), Milliseconds(0));
      for (const auto& tree : trees) {
        const sys::Fd& clone =
            clones.emplace_back(sys::clone_tree(sys::open_exact(tree.path, O_PATH).get(), tree.path));
        sys::restrict_mount(clone.get(), 0, true, tree.path, MS_SLAVE);
      }
    });
    within_view(to, [&] {
      for (size_t i = 0; i < trees.size(); ++i)
        sys::attach_mount(clones[i].get(), sys::open_exact(trees[i].path, O_PATH).get(), trees[i].path);
    });
    // A tree that is attached nowhere misses a new cover. The next try goes on top of it.
    pollfd news{.fd = mount_table.get(), .events = POLLPRI, .revents = 0};
    if (sys::attempt(::poll, &news, 1, 0) == 0) return;
  }
  throw sys::Error("cannot share the project, since its protected files keep changing; try again");
}

}  // namespace hutch::sandbox
