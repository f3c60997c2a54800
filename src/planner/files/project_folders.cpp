#include "planner/files/project_folders.h"

#include "planner/files/repository.h"
#include "settings/shapes.h"
#include "sys/glob.h"

namespace hutch::planner {
namespace {

// JavaScript's replace(/[^a-zA-Z0-9]/g, "-"), which counts in UTF-16. Claude Code cuts a long one, and adds a hash.
std::string slug_of(const Path& folder) {
  constexpr size_t longest = 200;
  std::string slug;
  for (const char c : folder.text()) {
    const auto byte = static_cast<unsigned char>(c);
    slug.append((byte & 0xC0) == 0x80 ? 0 : byte >= 0xF0 ? 2 : 1, settings::is_alphanumeric(c) ? c : '-');
  }
  return slug.substr(0, longest);
}

Path main_work_tree(const Site& site) {
  const auto linked = S_ISREG(site.files.inspect(site.project / ".git").mode)
                          ? git::follow_pointer(site.files, site.project)
                          : std::nullopt;
  const bool is_worktree = linked && linked->common.name() == ".git" &&
                           git::points_back(site.files, git_user_files(site), *linked, site.project);
  return is_worktree ? linked->common.parent() : site.project;
}

std::optional<std::string> marked_folder(const std::string& parent, const Site& site) {
  if (site.files.check_access(Path(parent), R_OK) != 0) return std::nullopt;
  for (const auto& entry : site.files.list(parent)) {
    const auto mark = site.files.read(Path(parent) / entry.name / ".project_root", 4096);
    if (mark && sys::trim(*mark) == site.project.text() && !sys::has_glob(entry.name)) return entry.name;
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> with_project_folders(std::string path, const Site& site) {
  const size_t at = path.rfind("/${");
  const size_t end = at == std::string::npos ? at : path.find('}', at);
  if (end == std::string::npos) return path;
  const std::string name = path.substr(at + 3, end - at - 3);
  if (!sys::is_one_of(name, {"PROJECT_SLUG", "REPOSITORY_SLUG", "PROJECT_FOLDER"})) return path;
  const auto folder = name == "PROJECT_FOLDER" ? marked_folder(path.substr(0, at), site)
                                               : slug_of(name == "PROJECT_SLUG" ? site.project : main_work_tree(site));
  return folder ? std::optional(path.replace(at + 1, end - at, *folder)) : std::nullopt;
}

}  // namespace hutch::planner
