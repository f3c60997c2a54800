#pragma once

#include <map>
#include <unordered_map>

#include "plan/plan.h"
#include "planner/site.h"

namespace hutch::planner {

// Lists folders for a survey. What a launch found in a large tree serves the next ones, for as long as a
// folder's change time stays, which no command can set.
class Listings {
 public:
  explicit Listings(const Site& site);
  Listings(const Listings&) = delete;
  Listings& operator=(const Listings&) = delete;
  ~Listings() = default;

  // Only the folders, the signs of a repository, hazards, and places for secrets. Throws as FileTree::list does.
  std::vector<sys::DirectoryEntry> of(const Path& folder);

  // For the next launch, if that would gain by it.
  [[nodiscard]] std::optional<plan::Memo> memo() const;

 private:
  bool is_settled(const Path& folder, const sys::Node& node);

  const Site& site_;
  Path file_;
  std::string old_text_;
  std::unordered_map<std::string_view, std::string_view> known_;  // Within that text.
  std::string text_;
  std::map<uint64_t, bool> trusted_devices_;
  size_t entries_read_ = 0;
};

}  // namespace hutch::planner
