#pragma once

#include "plan/plan.h"

namespace hutch::bwrap {

// Turns bubblewrap's file system options into mount steps.
class ViewOptions {
 public:
  using Step = plan::MountStep;

  void bind(const std::string& source, const std::string& target, bool read_only, bool devices, bool optional);
  void bind_descriptor(int fd, const std::string& target, bool read_only);
  void overlay(Step step, const std::string& target, size_t least_layers, const std::string& option);
  void tmpfs(const std::string& target);
  void dev(const std::string& target);

  // A step that --perms applies to.
  void add_with_mode(Step step, const std::string& target, mode_t default_mode);
  void add(Step step, const std::string& target);

  // Throws if a --perms, --size or --overlay-src is still waiting for its option.
  void check_nothing_pending(bool mode_may_wait, bool size_may_wait, bool layers_may_wait) const;

  // `own_pids` says whether a fresh /proc can be mounted.
  plan::View finish(bool own_pids);

  std::optional<mode_t> next_mode;
  std::optional<uint64_t> next_size;
  sys::Paths next_layers;

 private:
  std::vector<Step> steps_;
};

// The path without links, or an error as bubblewrap words it.
sys::Path source_path(const std::string& path);

}  // namespace hutch::bwrap
