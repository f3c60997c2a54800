#include "changes/land/databases.h"

#include <algorithm>

namespace hutch::changes {

bool Databases::exists(const std::string& path) const {
  return std::ranges::any_of(sides_, [&](const Side& side) { return side(path).exists(); });
}

const std::string& Databases::data_folder_at(const std::string& folder) {
  static const std::string none;
  if (folder == "." || folder == "/") return none;
  if (const auto known = data_folders_.find(folder); known != data_folders_.end()) return known->second;
  std::string found = data_folder_at(sys::parent_path(folder));
  // Those of PostgreSQL, MySQL, MongoDB, and LevelDB and its kin.
  const auto has = [&](const char* name) { return exists(folder + "/" + name); };
  if (found.empty() && sys::base_name(folder) != "node_modules" && folder.find("node_modules/") == std::string::npos &&
      (has("PG_VERSION") || has("ibdata1") || has("WiredTiger") || (has("CURRENT") && has("LOCK"))))
    found = folder;
  return data_folders_[folder] = std::move(found);
}

std::string Databases::group_of(const Change& change) {
  if (!change.involves_a_file()) return "";
  if (const std::string& folder = data_folder_at(sys::parent_path(change.path)); !folder.empty()) return folder;
  std::string database = database_of(change.path);
  if (database != change.path) return exists(database) ? database : "";
  // A database is made of whole pages.
  const auto could_be_one = [](const Entry& entry) { return entry.is_regular() && entry.size % 512 == 0; };
  if (!could_be_one(change.before) && !could_be_one(change.after)) return "";
  const Strings members = members_of(database);
  const bool has_journal =
      std::any_of(members.begin() + 1, members.end(), [&](const std::string& path) { return exists(path); });
  return has_journal || (change.before.size > 0 && is_open(sides_[0](database).file)) ? database : "";
}

Strings Databases::members_of(const std::string& group) {
  return {group, group + "-wal", group + "-journal", group + ".wal"};
}

bool Databases::is_open(const std::string& place) {
  return std::ranges::any_of(std::array{"", "-shm", "/LOCK", "/ibdata1", "/WiredTiger.lock"}, [&](const char* ending) {
    const sys::Fd file = place.empty() ? sys::Fd() : sys::try_open_exact(place + ending, O_RDONLY | O_NONBLOCK);
    struct flock holder{.l_type = F_WRLCK};
    return file && ::fcntl(file.get(), F_OFD_GETLK, &holder) == 0 && holder.l_type != F_UNLCK;
  });
}

}  // namespace hutch::changes
