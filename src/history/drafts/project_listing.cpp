#include "history/drafts/project_listing.h"

#include <dirent.h>

#include <algorithm>

#include "history/drafts/draft.h"
#include "sys/error.h"
#include "sys/path.h"

namespace hutch::history {
namespace {

constexpr size_t most_entries = 2'000'000;
constexpr Milliseconds slice{1};
constexpr int64_t short_run_nanoseconds = 200'000'000;
constexpr off_t large_directory_bytes = 65536;

}  // namespace

ProjectListing::ProjectListing(sys::EventLoop& loop, std::string project, int64_t began)
    : loop_(loop), project_(std::move(project)), began_(began) {
  timer_ = loop_.after(slice, [this] { work(); });
}

void ProjectListing::work() {
  const auto end =
      Clock::now() + (sys::now_nanoseconds() - began_ < short_run_nanoseconds ? std::chrono::microseconds(200) : slice);
  while (!pending_.empty() && entries_ < most_entries && Clock::now() < end && count(pending_.front()))
    pending_.pop_front();
  if (!pending_.empty() && entries_ < most_entries) timer_ = loop_.after(slice, [this] { work(); });
}

// False if the directory is so large that it should wait, rather than hold up a short run.
bool ProjectListing::count(const std::string& directory) try {
  const sys::Fd handle = sys::open_exact(sys::format("{}/{}", project_, directory), O_PATH | O_DIRECTORY);
  if (sys::stat_of(handle.get()).st_size > large_directory_bytes &&
      sys::now_nanoseconds() - began_ < short_run_nanoseconds)
    return false;
  std::vector<size_t> hashes;
  for (const auto& entry : sys::list_directory(".", handle.get())) {
    hashes.push_back(std::hash<std::string>()(entry.name));
    if (entry.type == DT_DIR)
      pending_.push_back(directory == "." ? entry.name : sys::format("{}/{}", directory, entry.name));
  }
  entries_ += hashes.size();
  std::ranges::sort(hashes);
  if (sys::nanoseconds(sys::stat_of(handle.get()).st_ctim) <= began_) names_.emplace(directory, std::move(hashes));
  return true;
} catch (const sys::Error&) {
  return true;  // It stays unknown.
}

std::optional<bool> ProjectListing::existed(const std::string& path) const {
  const auto directory = names_.find(sys::parent_path(path));
  if (directory == names_.end()) return std::nullopt;
  return std::ranges::binary_search(directory->second, std::hash<std::string>()(sys::base_name(path)));
}

}  // namespace hutch::history
