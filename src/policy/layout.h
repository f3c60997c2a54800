#pragma once

#include <map>
#include <set>

#include "policy/resolver.h"
#include "protocol/plan.h"

namespace hutch::policy {

using protocol::MountStep;

// What is mounted where, in any order; `steps` puts it in the order that the launcher needs.
// Every path here is free of links.
class Layout {
 public:
  // Replaces whatever is at the step's target.
  void place(MountStep step);

  // Like `place`, but a writable host path wins over a read-only one.
  void grant(MountStep step);

  // Recreates links that the view would otherwise lack.
  void add_links(const std::vector<Link>& links, const std::string& origin);

  // Creates a file where the view is private, and covers an existing one where it is the host's.
  void generate(const std::string& path, std::string content, const std::string& origin);

  // With `even_if_absent`, the path is also made unusable where the view is private.
  void hide(const std::string& path, mode_t type, const std::string& origin, bool even_if_absent);
  void protect(const std::string& path, const std::string& origin);

  // Keeps a link, or a directory on the way to a hidden or protected path, from being renamed.
  void pin(const std::string& path, const std::string& origin);

  // The innermost mount that holds `path`.
  [[nodiscard]] const MountStep& cover(const std::string& path) const;
  [[nodiscard]] bool shows_host(const std::string& path) const;
  [[nodiscard]] bool can_write_host(const std::string& path) const;
  [[nodiscard]] bool is_drafted(const std::string& path) const;

  [[nodiscard]] std::vector<MountStep> steps() const;

 private:
  void pin_ancestors(const std::string& path, const std::string& origin);
  [[nodiscard]] bool has_mount_within(const std::string& path) const;

  std::map<std::string, MountStep> mounts_;
  std::map<std::string, std::string> pins_;   // With their origins.
  std::map<std::string, MountStep> entries_;  // Links and generated files.
};

MountStep host_step(const std::string& path, bool read_only, std::string label, std::string origin);

}  // namespace hutch::policy
