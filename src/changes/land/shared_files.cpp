#include "changes/land/shared_files.h"

#include <map>
#include <set>

#include "hazards/table.h"
#include "plan/state_paths.h"
#include "sys/copy.h"
#include "sys/error.h"
#include "sys/walk.h"

namespace hutch::changes {
namespace {

constexpr const char* staging_name = ".hutch-separating";
// Such a file is a data set or an image, which was linked to save the room.
constexpr off_t most_separated_bytes = off_t{1} << 30;

struct Shared {
  sys::Stat status;
  Strings paths;
};

std::map<ino_t, Shared> find_shared(const ipc::SeparateLinks& request, const sys::Path& objects) {
  std::map<ino_t, Shared> all;
  const dev_t device = sys::try_lstat(request.project).value_or(sys::Stat{}).st_dev;
  for (const auto& folder : request.folders) {
    const auto visit = [&](const sys::Found& found) {
      const sys::Stat& status = found.status;
      if (S_ISREG(status.st_mode) && status.st_nlink > 1 && status.st_uid == ::geteuid() && status.st_dev == device)
        all.try_emplace(status.st_ino, Shared{status}).first->second.paths.push_back(found.path);
      // Those are named apart.
      return folder != request.project || found.path == folder || !hazards::holds_dependencies(found.name) ||
             !sys::contains(request.folders, found.path);
    };
    const auto expects = [](const std::string& name) { return !hazards::holds_dependencies(name); };
    sys::Walker{.visit = visit, .miss = [](const std::string&, bool) {}, .expects = expects}.walk(AT_FDCWD, folder,
                                                                                                  folder);
  }
  std::erase_if(all, [&](const auto& entry) {
    const std::set<std::string> paths(entry.second.paths.begin(), entry.second.paths.end());
    const bool is_in_store = sys::try_lstat(objects / sys::format("linked-{}", entry.first)).has_value();
    return paths.size() + (is_in_store ? 1 : 0) >= entry.second.status.st_nlink;
  });
  return all;
}

// False if it has been written since it was copied.
bool put_in_place(const sys::Fd& staging, const std::string& copy, const std::string& path, const sys::Stat& was) {
  const sys::Fd parent = sys::try_open_exact(sys::parent_path(path), O_PATH | O_DIRECTORY);
  const std::string name = sys::base_name(path);
  const auto now = sys::try_lstat(name, parent.get());
  if (!now || now->st_ino != was.st_ino || now->st_size != was.st_size ||
      sys::nanoseconds(now->st_mtim) != sys::nanoseconds(was.st_mtim))
    return false;
  sys::must("link " + path, ::linkat, staging.get(), copy.c_str(), staging.get(), "next", 0);
  sys::must("replace " + path, ::renameat, staging.get(), "next", parent.get(), name.c_str());
  return true;
}

}  // namespace

Strings separate_links(const ipc::SeparateLinks& request, const sys::Path& state_directory) {
  const sys::Fd project = sys::open_exact(request.project, O_PATH | O_DIRECTORY);
  sys::remove_tree(staging_name, project.get());
  auto shared =
      find_shared(request, plan::checkpoints_directory(state_directory, sys::Path(request.project)) / "objects");
  Strings notes;
  Strings left;
  uint64_t bytes = 0;
  std::erase_if(shared, [&](const auto& entry) {
    const bool is_large = entry.second.status.st_size > most_separated_bytes;
    is_large ? left.push_back(sys::relative_path(entry.second.paths[0], request.project))
             : static_cast<void>(bytes += entry.second.status.st_blocks * 512);
    return is_large;
  });
  if (!left.empty()) {
    notes.push_back(
        "over 1 GiB and hard-linked from outside the project, so a write shows there too; --protect prevents that: " +
        sys::listed(left));
  }
  if (shared.empty()) return notes;

  sys::must("make a folder in the project", ::mkdirat, project.get(), staging_name, 0700);
  size_t count = 0;
  try {
    const sys::Fd staging = sys::open_exact(staging_name, O_RDONLY | O_DIRECTORY, 0, project.get());
    for (const auto& [inode, file] : shared) {
      const sys::Fd parent = sys::open_exact(sys::parent_path(file.paths[0]), O_PATH | O_DIRECTORY);
      sys::copy_tree(parent.get(), sys::base_name(file.paths[0]), staging.get(), std::to_string(inode));
    }
    // No power failure may leave an empty file in the place of a whole one.
    sys::must("save the copies", ::syncfs, staging.get());
    for (const auto& [inode, file] : shared) {
      for (const auto& path : file.paths)
        count += put_in_place(staging, std::to_string(inode), path, file.status) ? 1 : 0;
    }
  } catch (const sys::Error&) {
    sys::remove_tree(staging_name, project.get());
    throw;
  }
  sys::remove_tree(staging_name, project.get());
  // Nobody means git's objects to stay linked, so only their room is worth a word.
  const auto is_object = [](const auto& entry) { return entry.second.paths[0].find("/objects/") != std::string::npos; };
  if (bytes < 10 * sys::mebibyte && std::ranges::all_of(shared, is_object)) return notes;
  notes.push_back(sys::format("copied {} ({}) that had hard links outside the project, so that a write stays inside",
                              sys::counted(count, "file"), sys::size_text(bytes)));
  return notes;
}

}  // namespace hutch::changes
