#include "sandbox/sparse_namespace.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>

#include <algorithm>
#include <map>

#include "sandbox/mount_sources.h"
#include "sys/error.h"
#include "sys/files.h"
#include "sys/mounts.h"
#include "sys/path.h"

namespace hutch::sandbox {
namespace {

constexpr unsigned open_tree_namespace = 0x2;
constexpr size_t most_sparse_steps = 400;  // Each takes up to two descriptors, under the caller's limit.

// A namespace that holds one directory of the host, and the steps whose sources are in it.
struct SparseTree {
  sys::Fd mount_namespace;
  std::vector<size_t> steps;
};

// Only a directory can be a namespace's root, so a file is reached through its parent.
std::map<std::string, SparseTree> group_sources(const plan::View& view, const std::vector<sys::Fd>& mounts) {
  std::map<std::string, SparseTree> trees;
  for (size_t i = 0; i < view.steps.size(); ++i) {
    const plan::MountStep& step = view.steps[i];
    if (step.kind != plan::MountStep::Kind::bind || step.deferred || mounts.at(i)) continue;
    const bool is_directory = S_ISDIR(sys::try_lstat(step.source).value_or(sys::Stat{}).st_mode);
    trees[is_directory ? step.source : sys::parent_path(step.source)].steps.push_back(i);
  }
  return trees;
}

sys::Fd namespace_of(const std::string& directory) {
  const sys::Fd top = sys::open_exact(directory, O_PATH | O_DIRECTORY);
  return sys::Fd(
      sys::attempt(::open_tree, top.get(), "", open_tree_namespace | OPEN_TREE_CLOEXEC | AT_RECURSIVE | AT_EMPTY_PATH));
}

}  // namespace

bool has_sparse_namespaces() {
  // A kernel that knows the flag goes on to find something else wrong with this call.
  return ::open_tree(-1, "", open_tree_namespace) == -1 && (errno == EPERM || errno == ENOENT || errno == EBADF);
}

bool can_skip_host_mounts(const plan::Plan& plan) {
  return !plan.containers && !plan.image && !plan.direct && !starts_in_place(plan.view) &&
         plan.project_mode != plan::ProjectMode::draft && plan.view.steps.size() <= most_sparse_steps &&
         has_sparse_namespaces();
}

bool enter_sparse_namespace(const plan::View& view, std::vector<sys::Fd>& mounts) {
  std::map<std::string, SparseTree> trees = group_sources(view, mounts);
  const sys::Fd proc = namespace_of("/proc");
  bool complete = static_cast<bool>(proc);
  for (auto& [directory, tree] : trees) {
    if (complete) tree.mount_namespace = namespace_of(directory);
    complete = static_cast<bool>(tree.mount_namespace);
  }
  if (!complete) {
    sys::must({"create namespaces", sys::Fault::namespaces}, ::unshare, CLONE_NEWNS);
    return false;
  }
  for (const auto& [directory, tree] : trees) {
    sys::must("enter the copy of " + directory, ::setns, tree.mount_namespace.get(), CLONE_NEWNS);
    for (const size_t i : tree.steps) {
      const std::string& source = view.steps[i].source;
      mounts[i] = sys::clone_tree(sys::open_exact(sys::relative_path(source, directory), O_PATH).get(), source);
    }
  }
  // The kernel makes a fresh procfs only where another is in full view.
  sys::must("enter the copy of /proc", ::setns, proc.get(), CLONE_NEWNS);
  return true;
}

}  // namespace hutch::sandbox
