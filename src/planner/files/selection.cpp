#include "planner/files/selection.h"

#include <algorithm>

#include "sys/glob.h"

namespace hutch::planner {

PathEntry PathEntry::literal(const std::string& spelled, const Origin& origin, const sys::FileTree& files) {
  const std::string trimmed = spelled.substr(0, spelled.find_last_not_of('/') + 1);
  return {.origin = origin,
          .directory = files.resolve(trimmed.empty() ? "/" : sys::parent_path(trimmed)),
          .rest = sys::base_name(trimmed)};
}

PathEntry PathEntry::of(const std::string& start, const std::string& rest, const Origin& origin,
                        const sys::FileTree& files) {
  const Strings parts = sys::split(rest, '/');
  std::string before = start;
  for (auto part = parts.begin(); part != parts.end(); before = sys::join_path(before, *part++)) {
    if (!sys::has_glob(*part)) continue;
    // A name such as [id].tsx may be meant as it is. But a profile's last component stays a pattern,
    // whatever files a command has made.
    const bool may_be_literal =
        part->find_first_of("*?") == std::string::npos && (origin.is_flag() || part + 1 != parts.end());
    if (may_be_literal && files.exists(sys::join_path(before, *part))) continue;
    return {.origin = origin,
            .directory = files.resolve(before),
            .rest = sys::join(Strings(part, parts.end()), "/"),
            .is_glob = true};
  }
  return literal(before, origin, files);
}

std::string PathEntry::pattern() const {
  return is_glob ? sys::join_path(sys::escape_glob(directory.path), rest) : sys::escape_glob(path());
}

PathSelection::PathSelection(const config::PathSpecs& chosen, const config::PathSpecs& lifting, const Site& site,
                             const sys::FileTree& files, Notes& notes) {
  for (const auto& [specs, into] : {std::pair{&chosen, &entries}, {&lifting, &lifts}}) {
    for (const auto& spec : *specs) {
      if (!site.locate(spec, notes)) continue;
      const std::string start = site.locate({.anchor = spec.anchor, .variable = spec.variable}).value();
      into->push_back(PathEntry::of(start, spec.rest, spec.origin, files));
    }
  }
  for (const auto& lift : lifts) lifted_patterns.push_back(lift.pattern());
  std::ranges::sort(lifted_patterns);
  // NOLINTNEXTLINE(modernize-use-ranges): clang fails on the subrange of libstdc++ 12.
  lifted_patterns.erase(std::unique(lifted_patterns.begin(), lifted_patterns.end()), lifted_patterns.end());
  for (const auto& entry : entries) {
    patterns_.emplace_back(entry.pattern(), entry.origin);
    if (!entry.is_glob && entry.directory.exists() && S_ISLNK(files.inspect(entry.path()).mode) &&
        !is_lifted(entry.origin, entry.path()))
      patterns_.emplace_back(sys::escape_glob(files.resolve(entry.path()).path), entry.origin);
  }
}

bool PathSelection::is_lifted(const Origin& origin, const Path& path) const {
  return !origin.is_flag() && sys::is_within_any_glob(path, lifted_patterns);
}

bool PathSelection::covers(const Path& path) const {
  return std::ranges::any_of(patterns_, [&](const auto& pattern) {
    return sys::is_within_any_glob(path, {pattern.first}) && !is_lifted(pattern.second, path);
  });
}

}  // namespace hutch::planner
