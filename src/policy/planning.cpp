#include "policy/planning.h"

#include <algorithm>

#include "policy/quantities.h"
#include "sys/error.h"
#include "sys/path.h"

namespace hutch::policy {

std::optional<std::string> Planning::absolute(const Setting& setting) {
  const std::string& path = setting.value;
  if (path.empty()) refuse_value(setting, "a path");
  if (path.starts_with('~')) {
    if (path.size() > 1 && path[1] != '/') refuse_value(setting, "~ or ~/PATH; write another user's home in full");
    return caller.home + path.substr(1);
  }
  if (const size_t end = path.find('}'); !setting.from_flag && path.starts_with("${") && end != std::string::npos) {
    const auto value = sys::get_env(path.substr(2, end - 2));
    if (value && value->starts_with('/')) return *value + path.substr(end + 1);
    plan.skipped.push_back({.path = path, .reason = "the variable is not set", .origin = setting.origin});
    return std::nullopt;
  }
  return sys::join_path(plan.project, path);
}

bool Planning::is_tainted(const std::string& path) const {
  return std::ranges::any_of(tainted, [&](const auto& root) { return sys::is_within(path, root); });
}

const Link* Planning::planted_link(const Resolved& resolved) const {
  const auto found = std::ranges::find_if(resolved.links, [&](const Link& link) { return is_tainted(link.path); });
  return found == resolved.links.end() ? nullptr : &*found;
}

Resolved Planning::trust(const std::string& path, const std::string& origin) {
  Resolved resolved = resolver.resolve(path);
  if (const Link* link = planted_link(resolved)) {
    throw sys::Error("cannot use " + caller.shown(path) + " (from " + origin + "): " + caller.shown(link->path) +
                     " is a link that a sandboxed command could have made; if you mean its target, name " +
                     resolved.path);
  }
  trusted.push_back({.path = resolved.path, .origin = origin});
  return resolved;
}

void Planning::skip_or_refuse(const Setting& setting, std::string_view verb, const std::string& path,
                              const std::string& reason) {
  if (setting.from_flag) {
    throw sys::Error("cannot " + std::string(verb) + " " + caller.shown(sys::normal_path(path)) + ": " + reason +
                     " (from " + setting.origin + ")");
  }
  plan.skipped.push_back({.path = sys::normal_path(path), .reason = reason, .origin = setting.origin});
}

void Planning::set_variable(const std::string& name, std::string value, const std::string& origin, bool passed) {
  std::erase_if(plan.process.environment, [&](const auto& variable) { return variable.name == name; });
  plan.process.environment.push_back({.name = name, .value = std::move(value), .passed = passed, .origin = origin});
}

void Planning::note_unenforced(std::string id, std::string reason, std::string fix) {
  plan.unenforced.push_back({.id = std::move(id), .reason = std::move(reason), .fix = std::move(fix)});
}

}  // namespace hutch::policy
