#pragma once

#include <map>

#include "planner/site.h"

namespace hutch::planner {

// What hide and protect entries came to.
struct Restrictions {
  struct Target {
    Path path;
    mode_t type = 0;
    Origin origin;
    bool even_if_absent = false;  // For hiding: also where the view is private.
    bool is_loose = false;        // For holding.
    auto operator<=>(const Target&) const = default;
  };

  std::vector<Target> hidden;
  std::vector<Target> read_only;
  std::vector<Target> pinned;  // Links that must not be replaced.
  std::vector<Target> held;
  std::vector<Target> excepted;  // In held folders, and written straight through.
  Steps masks;
};

// What is mounted where. The order in which steps are added changes nothing: at one path their
// purposes decide, and restrictions apply to the whole. Every path here is free of links.
class Layout {
 public:
  Layout() = default;
  explicit Layout(const Steps& steps) { add(steps); }

  // A link is made only where the view would lack it. A generated file is written where the view is
  // private, and covers one that exists elsewhere.
  void add(const Steps& steps);
  // Nothing but links and generated files may be added to the result.
  [[nodiscard]] Layout restricted(Restrictions restrictions) const;

  // The innermost mount that holds `path`.
  [[nodiscard]] const MountStep& cover(const Path& path) const;
  [[nodiscard]] bool shows_host(const Path& path) const;
  // The same, or a held copy of it.
  [[nodiscard]] bool shows_content(const Path& path) const;
  [[nodiscard]] bool can_write_host(const Path& path) const;
  [[nodiscard]] bool is_drafted(const Path& path) const;
  // Where the host keeps a path that is in a state directory.
  [[nodiscard]] std::optional<Path> store_of(const Path& path) const;
  // The mounts at and below `path`.
  [[nodiscard]] std::vector<const MountStep*> mounts_within(const Path& path) const;
  // For a link of the host's.
  [[nodiscard]] bool has_link(const Path& path) const { return shows_content(path) || entries_.contains(path); }
  // True if following the path inside ends at the same file of the host.
  [[nodiscard]] bool reaches(const Resolved& resolved) const;

  // Null unless hutch writes a file of its own there.
  [[nodiscard]] const MountStep* generated_at(const Path& path) const;

  // In the order that the launcher needs.
  [[nodiscard]] Steps steps() const;

 private:
  void hide(const Restrictions::Target& target);
  void protect(const Restrictions::Target& target);
  void hold(const Restrictions::Target& target, const std::vector<Restrictions::Target>& excepted);
  void mask(MountStep step);
  void pin(const Path& path, const Origin& origin);
  [[nodiscard]] bool is_pinned(const Path& path) const;

  // Also by a piece of a path, so that a walk upwards copies nothing.
  struct ByText {
    using is_transparent = void;
    bool operator()(std::string_view one, std::string_view other) const { return one < other; }
  };

  std::map<Path, MountStep, ByText> mounts_;
  std::map<Path, Origin> pins_;
  std::map<Path, MountStep, ByText> entries_;  // Links and generated files.
};

MountStep host_step(const Path& path, bool read_only, Purpose purpose, Origin origin);
MountStep generated_step(const Path& path, std::string content, Origin origin);
// Into finished steps, at its place in their order.
void insert_step(Steps& steps, MountStep step);
void add_links(Steps& steps, const std::vector<sys::Link>& links, const Origin& origin);

// The steps that are made in a state directory, as the host must prepare them.
std::vector<plan::Placeholder> find_placeholders(const Steps& steps, const sys::FileTree& files);

}  // namespace hutch::planner
