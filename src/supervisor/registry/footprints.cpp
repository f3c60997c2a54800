#include "supervisor/registry/footprints.h"

#include "plan/state_paths.h"
#include "supervisor/registry/identity.h"
#include "sys/error.h"
#include "sys/files.h"

namespace hutch::supervisor {

Strings record_footprints(const plan::Plan& plan, const std::optional<plan::Memo>& further) try {
  std::vector<plan::Memo> memos = plan.memos;
  if (further) memos.push_back(*further);
  for (const auto& [file, text] : memos) {
    sys::make_directories(file.parent());
    sys::replace_file(file, text, false);
  }
  for (const auto& path : plan.writable)
    sys::make_directories(plan::writable_records(plan.state_directory) / plan::encode_as_path(path));
  if (plan.project_mode != plan::ProjectMode::none || !plan.kept_state.empty())
    record_identity(plan.state_directory, plan.project);
  if (plan.deep_matches.empty()) return {};
  const sys::Path directory = plan::project_state_directory(plan.state_directory, plan.project);
  sys::make_directories(directory);

  const sys::Fd list = sys::open_file(directory / "deep-matches", O_WRONLY | O_CREAT | O_APPEND, 0600);
  std::string text;
  for (const auto& path : plan.deep_matches)
    text += '\0' + path.text();  // In front, in case the last write was cut short.
  sys::write_all(list.get(), text);
  return {};
} catch (const sys::Error& error) {
  // An account with no home keeps nothing between runs, and has been able to run so far.
  const bool has_no_home = error.code() == EACCES || error.code() == EROFS || error.code() == ENOTDIR;
  if (has_no_home && plan.deep_matches.empty()) return {};
  return {sys::format("{}, so later runs won't know what this one could change; make room there, or set XDG_STATE_HOME",
                      error.what())};
}

sys::Paths writable_before(const sys::Path& state_directory) {
  const Strings names = plan::encoded_names_in(plan::writable_records(state_directory));
  return sys::Paths(names.begin(), names.end());
}

void forget_writable(const sys::Path& state_directory, const sys::Path& path) {
  sys::remove_tree(plan::writable_records(state_directory) / plan::encode_as_path(path));
}

}  // namespace hutch::supervisor
