#include "sys/walk.h"

#include <dirent.h>

#include <algorithm>
#include <set>

#include "sys/error.h"
#include "sys/read_ahead.h"

namespace hutch::sys {
namespace {

class Descent {
 public:
  explicit Descent(const Walker& walker) : walker_(walker) {}

  void visit(int parent, const std::string& name, const std::string& path, std::optional<Stat> status,
             ReadAhead::Task* ahead) {
    if (!status) status = try_lstat(name, parent);
    if (!status) {
      miss(path, false);
      return;
    }
    const Found found{parent, name, path, *status, is_too_deep(path)};
    if (!walker_.visit(found) || !found.is_directory() || found.is_too_deep) return;
    const auto folder = std::make_shared<const Fd>(try_open_exact(name, O_RDONLY | O_DIRECTORY, parent));
    *folder ? descend(found, folder, ahead) : miss(path, true);
  }

 private:
  void miss(const std::string& path, bool is_directory) const {
    if (errno == ENOENT || errno == ENOTDIR || errno == ELOOP) return;
    walker_.miss ? walker_.miss(path, is_directory) : fail("read " + path);
  }

  void descend(const Found& found, const std::shared_ptr<const Fd>& folder, ReadAhead::Task* ahead) {
    std::optional<Listing> early = ahead != nullptr ? read_ahead_.claim(*ahead) : std::nullopt;
    auto [entries, statuses] = early ? *std::move(early) : Listing{.names = list_directory(".", folder->get())};
    if (walker_.enter) walker_.enter(found, folder->get(), entries);
    if (!std::ranges::is_sorted(entries, {}, &DirectoryEntry::name)) statuses.clear();
    statuses.resize(entries.size());
    std::vector<std::shared_ptr<ReadAhead::Task>> tasks(entries.size());
    for (size_t i = 0; walker_.expects && i < entries.size(); ++i) {
      if (entries[i].type == DT_DIR && walker_.expects(entries[i].name))
        tasks[i] = read_ahead_.offer(folder, entries[i].name);
    }
    std::string path = found.path == "." ? "" : found.path + "/";
    const size_t prefix = path.size();
    for (size_t i = 0; i < entries.size(); ++i)
      visit(folder->get(), entries[i].name, path.erase(prefix).append(entries[i].name), statuses[i], tasks[i].get());
    if (walker_.leave) walker_.leave(found, folder->get());
  }

  const Walker& walker_;
  ReadAhead read_ahead_;
};

}  // namespace

bool is_too_deep(const std::string& path) {
  return path.size() > most_path_bytes ||
         (path.size() > 2 * most_levels && static_cast<size_t>(std::ranges::count(path, '/')) > most_levels);
}

void Walker::walk(int parent, const std::string& name, const std::string& path) const {
  Descent(*this).visit(parent, name, path, std::nullopt, nullptr);
}

uint64_t disk_usage(const std::string& path) {
  std::set<ino_t> linked;
  uint64_t bytes = 0;
  bool is_endless = false;
  const auto add = [&](const Found& found) {
    is_endless |= found.is_too_deep;
    if (found.is_directory() || found.status.st_nlink == 1 || linked.insert(found.status.st_ino).second)
      bytes += std::max<uint64_t>(found.status.st_blocks, 1) * 512;
    return true;
  };
  Walker{.visit = add, .miss = [](const std::string&, bool) {}}.walk(AT_FDCWD, path, ".");
  return is_endless ? uint64_t{1} << 56 : bytes;
}

}  // namespace hutch::sys
