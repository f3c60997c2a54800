#include <algorithm>

#include "cli/commands.h"
#include "cli/output.h"
#include "config/caller.h"
#include "history/access.h"
#include "history/trees.h"
#include "planner/process/containers.h"
#include "sys/files.h"

// The runner's work on what its agents keep. It has threads, and so can't enter a user namespace itself.
namespace hutch::cli {
namespace {

history::OtherUsers users_in(const Strings& trees) try {
  const auto has_others = [](const std::string& tree) {
    return sys::try_lstat(tree + "/roots") || sys::try_lstat(tree + "/images");
  };
  if (std::ranges::none_of(trees, has_others)) return std::nullopt;
  return planner::find_subordinate_ids(sys::HostFiles(), config::Caller::current());
} catch (const sys::Error&) {
  return std::nullopt;  // Then no run had any.
}

// An overlay's scratch space, which is of no use to another.
bool is_work_directory(const std::string& path) {
  return path.starts_with("roots/") && path.ends_with("/work") && path.find("/upper/") == std::string::npos;
}

}  // namespace

int tree_command(const Arguments& arguments) {
  const std::string& verb = arguments.operands[0];
  const Strings trees(arguments.operands.begin() + 1, arguments.operands.end());
  return history::with_full_access(users_in(trees), [&] {
    for (const auto& tree : trees) {
      if (verb == "measure") print_line(std::to_string(history::measure_tree(tree)));
      if (verb == "remove") sys::remove_tree(tree);
      if (verb == "copy" && tree != trees[0]) history::copy_tree(trees[0], tree, is_work_directory);
    }
    return 0;
  });
}

}  // namespace hutch::cli
