#include "planner/files/terminal_description.h"

#include <algorithm>

namespace hutch::planner {
namespace {

// In the order of ncurses.
Strings terminfo_folders(const Site& site, const std::string& entry) {
  const config::Environment& environment = site.caller.environment;
  Strings folders{std::string(environment.get("TERMINFO").value_or("")), site.caller.home / ".terminfo"};
  std::ranges::move(sys::split(environment.get("TERMINFO_DIRS").value_or(""), ':'), std::back_inserter(folders));
  if (site.image == nullptr) return folders;
  const Strings system{"/etc/terminfo", "/lib/terminfo", "/usr/share/terminfo"};
  if (std::ranges::none_of(system, [&](const auto& one) { return site.image->exists(sys::join_path(one, entry)); }))
    folders.insert(folders.end(), system.begin(), system.end());
  return folders;
}

}  // namespace

Steps plan_terminal_description(const Site& site, const Layout& layout, const Path& home) {
  const std::string name(site.caller.environment.get("TERM").value_or(""));
  if (name.empty() || name.starts_with('.') || name.find('/') != std::string::npos) return {};
  const std::string entry = sys::format("{}/{}", name[0], name);
  const Path inside = home / ".terminfo" / entry;
  if (layout.cover(inside).purpose != Purpose::temporary) return {};
  for (const auto& folder : terminfo_folders(site, entry)) {
    if (!folder.starts_with('/')) continue;
    const Resolved file = site.files.resolve(sys::join_path(folder, entry));
    if (!file.is_file() || site.planted_link(file) != nullptr) continue;
    constexpr size_t most_bytes = 32768;
    auto bytes = site.files.read(file.path, most_bytes);
    // The two magic numbers of term(5).
    if (bytes && (bytes->starts_with("\x1A\x01") || bytes->starts_with("\x1E\x02")))
      return {generated_step(inside, std::move(*bytes), Origin::hutch("your terminal"))};
  }
  return {};
}

}  // namespace hutch::planner
