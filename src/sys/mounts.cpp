#include "sys/mounts.h"

#include <sched.h>

#include "sys/error.h"
#include "sys/files.h"
#include "sys/process.h"

namespace hutch::sys {

Fd new_mount(const std::string& type, const MountOptions& options, unsigned attributes) {
  const std::string words = "mount " + type;
  const Action action(words, type == "proc"      ? Fault::mount_proc
                             : type == "overlay" ? Fault::mount_overlay
                                                 : Fault::mount);
  const Fd context(must(action, ::fsopen, type.c_str(), FSOPEN_CLOEXEC));
  must(action, ::fsconfig, context.get(), FSCONFIG_SET_STRING, "source", type.c_str(), 0);
  for (const auto& [key, value] : options) {
    must(action, ::fsconfig, context.get(), value.empty() ? FSCONFIG_SET_FLAG : FSCONFIG_SET_STRING, key.c_str(),
         value.empty() ? nullptr : value.c_str(), 0);
  }
  must(action, ::fsconfig, context.get(), FSCONFIG_CMD_CREATE, nullptr, nullptr, 0);
  return Fd(must(action, ::fsmount, context.get(), FSMOUNT_CLOEXEC, attributes));
}

Fd clone_tree(int source, const std::string& name) {
  return Fd(must({"bind " + name, Fault::mount}, ::open_tree, source, "",
                 OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE | AT_EMPTY_PATH));
}

void restrict_mount(int mount, uint64_t attributes, bool recursive, const std::string& name, uint64_t propagation) {
  mount_attr change{.attr_set = attributes, .attr_clr = 0, .propagation = propagation, .userns_fd = 0};
  must("set the mount flags of " + name, ::mount_setattr, mount, "", AT_EMPTY_PATH | (recursive ? AT_RECURSIVE : 0),
       &change, sizeof change);
}

void attach_mount(int mount, int target, const std::string& name, const char* entry) {
  must({"mount on " + name, Fault::mount}, ::move_mount, mount, "", target, entry,
       MOVE_MOUNT_F_EMPTY_PATH | (*entry == '\0' ? MOVE_MOUNT_T_EMPTY_PATH : 0));
}

Fd make_disowning_namespace() {
  Pipe lifeline = make_pipe();
  const Child holder = fork_child(
      [&] {
        lifeline.write.reset();
        return wait_readable(lifeline.read.get(), std::chrono::minutes(1)) ? 0 : 1;
      },
      CLONE_NEWUSER);
  const std::string directory = sys::format("/proc/{}", holder.pid());
  write_to(directory + "/uid_map", "0 65534 1");
  write_to(directory + "/gid_map", "0 65534 1");
  return open_file(directory + "/ns/user", O_RDONLY);
}

Fd clone_disowned_tree(const std::string& path, int disowning_namespace) {
  Fd tree = clone_tree(open_exact(path, O_PATH).get(), path);
  mount_attr change{.attr_set = MOUNT_ATTR_IDMAP | MOUNT_ATTR_RDONLY,
                    .attr_clr = 0,
                    .propagation = MS_PRIVATE,
                    .userns_fd = static_cast<uint64_t>(disowning_namespace)};
  must("id-map " + path, ::mount_setattr, tree.get(), "", AT_EMPTY_PATH | AT_RECURSIVE, &change, sizeof change);
  return tree;
}

}  // namespace hutch::sys
