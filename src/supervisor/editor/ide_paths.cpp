#include "supervisor/editor/ide_paths.h"

#include <algorithm>

#include "hazards/table.h"
#include "sys/file_tree.h"

namespace hutch::supervisor {

std::string path_for_ide(const plan::Ide& ide, const std::string& path, bool writes) {
  if (!path.starts_with('/') || !sys::is_plain_text(path)) return "";
  const sys::Resolved file = sys::HostFiles().resolve(path);
  if ((file.exists() ? !file.is_file() : file.error != ENOENT) || !ide.scope.shows(file.path.text())) return "";
  if (!writes) return file.path;
  const std::string within = sys::relative_path(file.path, ide.scope.project);
  const bool is_protected =
      sys::contains(sys::split(within, '/'), ".git") || !hazards::hazard_above(within).empty() ||
      std::ranges::any_of(ide.unwritable, [&](const sys::Path& top) { return file.path.is_within(top); });
  return is_protected ? "" : file.path.text();
}

}  // namespace hutch::supervisor
