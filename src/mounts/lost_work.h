#pragma once

#include "plan/plan.h"
#include "sys/fd.h"

namespace hutch::mounts {

// Finds what a command left in private directories such as its home, which go with the run.
class LostWork {
 public:
  // Opens them in the finished view, whose root is `root`, so that they can be read after the teardown.
  LostWork(const plan::Plan& plan, int root);

  // Adds the paths to the report. Returns one line with the flags that would have kept them, or nothing.
  // They are copied to `keep`, unless that is empty.
  std::string review(const plan::Plan& latest, plan::Report& report, const sys::Path& keep);

 private:
  void search(int directory, const sys::Path& path, bool only_work_trees);
  [[nodiscard]] bool holds_work(int parent, const sys::Path& path);
  [[nodiscard]] bool is_given(const sys::Path& path) const;
  [[nodiscard]] bool leads_to_given(const sys::Path& path) const;
  [[nodiscard]] bool is_scratch(const sys::Path& path) const;

  // False if that failed, or it is too large.
  bool save(const sys::Path& path, const sys::Path& keep);

  const plan::Plan* plan_;
  std::vector<sys::Fd> directories_;
  std::vector<std::pair<sys::Path, sys::Path>> lost_;  // Each with the directory that would keep it.
  uint64_t bytes_left_ = uint64_t{256} << 20;
  size_t entries_left_ = 20'000;
};

}  // namespace hutch::mounts
