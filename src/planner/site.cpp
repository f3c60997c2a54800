#include "planner/site.h"

#include <algorithm>

#include "plan/json.h"
#include "plan/state_paths.h"
#include "planner/files/project_folders.h"
#include "sys/error.h"

namespace hutch::planner {

void Notes::skip_or_refuse(const Origin& origin, std::string_view verb, const config::Caller& caller, const Path& path,
                           const std::string& reason) {
  if (origin.is_flag())
    throw sys::Error(sys::format("cannot {} {}: {} (from {})", verb, caller.shown(path), reason, origin.text));
  skipped.push_back({.path = path, .reason = reason, .origin = origin});
}

void Notes::no_effect(const Origin& origin, const std::string& what, const std::string& reason) {
  skipped.push_back({.path = what, .reason = reason, .origin = origin});
  if (origin.is_flag()) add_danger(sys::format("{} {} has no effect: {}", origin.text, what, reason));
}

void Notes::add_lack(plan::Lack lack, const config::Caller& caller) {
  warnings.push_back(plan::text_of(lack, caller.home));
  lacks.push_back(std::move(lack));
}

void Notes::add_danger(const std::string& text) {
  warnings.push_back(text);
  dangers.push_back(text);
}

std::optional<std::string> Site::locate(const PathSpec& spec) const {
  using enum PathSpec::Anchor;
  const auto start = spec.anchor == variable ? caller.environment.path(spec.variable)
                     : spec.anchor == root   ? Path("/")
                     : spec.anchor == home   ? caller.home
                                             : this->project;
  if (!start) return std::nullopt;
  if (spec.rest.empty()) return start->text();
  const std::string path = sys::join_path(*start, spec.rest);
  return spec.origin.is_flag() || spec.rest.find("${") == std::string::npos ? path : with_project_folders(path, *this);
}

std::optional<std::string> Site::locate(const PathSpec& spec, Notes& notes) const {
  auto path = locate(spec);
  if (!path) notes.skipped.push_back({.path = spec.text(), .reason = "the variable is not set", .origin = spec.origin});
  return path;
}

bool Site::is_writable_now(const Path& path) const {
  return std::ranges::any_of(writable, [&](const Path& root) { return path.is_within(root); });
}

std::optional<Path> Site::taint_of(const Path& path) const {
  const Path records = plan::writable_records(state_directory);
  for (Path at = path;; at = at.parent()) {
    if (std::ranges::count(writable, at) > 0 || files.inspect(records / plan::encode_as_path(at)).error == 0) {
      // An ordinary user's sandbox can't write the system's files, whatever it was granted.
      const Path holder = at == path ? path : path.parent();
      return is_writable_now(path) || files.check_access(holder, W_OK) == 0 || files.inspect(holder).owner == caller.uid
                 ? std::optional(at)
                 : std::nullopt;
    }
    if (at.is_root()) return std::nullopt;
  }
}

bool Site::was_writable(const Path& path) const {
  Site before = *this;
  before.writable.clear();
  return before.taint_of(path).has_value();
}

const sys::Link* Site::planted_link(const Resolved& resolved) const {
  const auto found =
      std::ranges::find_if(resolved.links, [&](const sys::Link& link) { return taint_of(link.path).has_value(); });
  return found == resolved.links.end() ? nullptr : &*found;
}

std::string Site::doubt(const sys::Link& link, std::string_view verb, const Path& target) const {
  return sys::format("{} is a link that a sandboxed command could have made; if you mean its target, {} {}",
                     caller.shown(link.path), verb, sys::shell_word(target));
}

Trusted Site::trust(const std::string& spelled, const Origin& origin) const {
  const Resolved resolved = files.resolve(spelled);
  if (const sys::Link* link = planted_link(resolved)) {
    throw sys::Error(sys::format("cannot use {} (from {}): {}", caller.shown(spelled), origin.text,
                                 doubt(*link, "name", resolved.path)));
  }
  return {.path = resolved.path, .origin = origin};
}

Strings Site::trusted_search_path() const {
  Strings directories = sys::split(caller.environment.get("PATH").value_or("/usr/bin:/bin"), ':');
  std::erase_if(directories, [&](const std::string& directory) {
    return !directory.starts_with('/') || !is_untouched(files.resolve(directory));
  });
  return directories;
}

std::optional<std::string> find_on_path(const sys::FileTree& files, const Strings& directories,
                                        const std::string& name) {
  for (const auto& directory : directories) {
    std::string path = sys::join_path(directory, name);
    if (path.starts_with('/') && files.is_executable(files.resolve(path))) return path;
  }
  return std::nullopt;
}

}  // namespace hutch::planner
