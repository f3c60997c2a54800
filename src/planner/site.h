#pragma once

#include <memory>

#include "config/policy.h"
#include "planner/readings.h"

// What every step of the planner reads, and where it leaves its remarks.
namespace hutch::planner {

using config::PathSpec;
using config::Policy;
using plan::MountStep;
using plan::Origin;
using plan::Purpose;
using sys::Path;
using sys::Resolved;
using Steps = std::vector<MountStep>;

// Remarks for the user. Steps only add to them, so they can't loosen what is enforced.
struct Notes {
  // A flag's problem is an error, and a profile's is a line of the plan.
  void skip_or_refuse(const Origin& origin, std::string_view verb, const config::Caller& caller, const Path& path,
                      const std::string& reason);
  // Something was asked for and is overruled. For a flag, each launch says so.
  void no_effect(const Origin& origin, const std::string& what, const std::string& reason);
  void add_lack(plan::Lack lack, const config::Caller& caller);
  // A warning that each launch repeats.
  void add_danger(const std::string& text);

  std::vector<plan::Skipped> skipped;
  std::vector<plan::Unenforced> unenforced;
  std::vector<plan::Lack> lacks;
  Strings warnings;  // Said once, unless they are among the dangers.
  Strings dangers;
  Strings hints;
};

// A file that hutch itself will run, read or write on the host. The command must not change it.
struct Trusted {
  Path path;
  Origin origin;
  bool is_secret = false;  // Nor read it.
};

// The host as one run finds it: where the project is, and where a command can have planted things.
struct Site {
  // The absolute form of a path, links unresolved; nothing if it starts with a variable that is not set.
  [[nodiscard]] std::optional<std::string> locate(const PathSpec& spec) const;
  // The same, with a line in the plan for what is not set.
  [[nodiscard]] std::optional<std::string> locate(const PathSpec& spec, Notes& notes) const;

  [[nodiscard]] bool is_writable_now(const Path& path) const;
  // The directory through which this run or an earlier one could write `path`.
  [[nodiscard]] std::optional<Path> taint_of(const Path& path) const;
  // True if an earlier run could.
  [[nodiscard]] bool was_writable(const Path& path) const;

  // The first link on the way that a command could have planted.
  [[nodiscard]] const sys::Link* planted_link(const Resolved& resolved) const;
  // True if neither the way there nor the file itself can be a command's work.
  [[nodiscard]] bool is_untouched(const Resolved& resolved) const {
    return planted_link(resolved) == nullptr && !taint_of(resolved.path);
  }
  // Says that the link is in doubt, and that `verb` of its target would do.
  [[nodiscard]] std::string doubt(const sys::Link& link, std::string_view verb, const Path& target) const;
  // Resolves a file for hutch's own use. Throws if a planted link leads to it.
  [[nodiscard]] Trusted trust(const std::string& spelled, const Origin& origin) const;
  // The entries of the caller's PATH that no command can have written to.
  [[nodiscard]] Strings trusted_search_path() const;

  const Facts& facts;
  const sys::FileTree& files = facts.files;
  const config::Caller& caller = facts.caller;
  Path project;
  Path home;  // The caller's, free of links, as is the next.
  Path state_directory;
  Path kept;  // Holds the run's state directories, its changes to an image, and its containers' store.
  const sys::FileTree* image = nullptr;  // The root's files, if they are not the host's.
  sys::Paths writable;                   // The project, even if read-only now, and the writable grants.
  std::shared_ptr<Readings> readings = std::make_shared<Readings>(facts);
};

// The first executable `name` in these directories, as it is spelled there.
std::optional<std::string> find_on_path(const sys::FileTree& files, const Strings& directories,
                                        const std::string& name);

}  // namespace hutch::planner
