#include "supervisor/registry/identity.h"

#include <sys/stat.h>

#include "config/project_profile.h"
#include "git/identity.h"
#include "ipc/readers.h"
#include "plan/names.h"
#include "plan/state_paths.h"
#include "sys/copy.h"
#include "sys/error.h"
#include "sys/file_tree.h"

namespace hutch::supervisor {
namespace {

sys::Path identity_file(const sys::Path& state_directory, const sys::Path& project) {
  return plan::project_state_directory(state_directory, project) / "identity";
}

std::string recorded_identity(const sys::Path& state_directory, const sys::Path& project) {
  return sys::try_read_file(identity_file(state_directory, project)).value_or("");
}

std::vector<git::Config::Item> parse_apart(const std::string& /*file*/, const std::string& text) {
  if (text.empty()) return {};
  return git::items_of(ipc::Readers::confined().ask(ipc::ParseGitConfig{text}).settings);
}

}  // namespace

bool is_another_project(const sys::Path& state_directory, const sys::Path& project) {
  return git::compare_identity(recorded_identity(state_directory, project), project, parse_apart) ==
         git::Likeness::another;
}

void start_clean_if_another(const config::Caller& caller, const sys::Path& project) {
  const sys::Path state = sys::HostFiles().resolve(caller.state_directory).path;
  if (!is_another_project(state, project)) return;
  const sys::Path kept = plan::project_state_directory(state, project);
  const sys::Fd turn = sys::lock_directory(kept);
  if (!is_another_project(state, project)) return;
  const sys::Path former = kept / "former" / plan::generate_name(project);
  std::string script;
  size_t count = 0;
  for (const sys::Path& path :
       {kept / "state", plan::root_changes_directory(kept), kept / "images", plan::held_list(state, project),
        plan::remotes_record(state, project), plan::remotes_record(state, project / ".git/pushed"),
        config::project_profile_path(caller, project)}) {
    if (!sys::try_lstat(path) || ::rmdir(path.c_str()) == 0) continue;
    const sys::Path place = former / std::to_string(++count);
    sys::make_directories(former);
    // First, so that no crash leaves it without its way back.
    script += sys::format("if [ -e {0} ]; then [ ! -e {1} ] || mv {1} {0}.replaced; mv {0} {1}; fi\n",
                          sys::shell_word(place), sys::shell_word(path));
    sys::replace_file(former / "restore", script);
    sys::move_tree(AT_FDCWD, path, AT_FDCWD, place);
  }
  for (const char* name : {"separated", "identity"}) sys::remove_tree(kept / name);
  if (count == 0) return;
  sys::tell(
      sys::format("another project was at {} before, so this one starts without its state and saved grants; if it is "
                  "the same one: sh {}",
                  caller.shown(project), sys::shell_word(former / "restore")));
}

void record_identity(const sys::Path& state_directory, const sys::Path& project) {
  if (git::compare_identity(recorded_identity(state_directory, project), project, parse_apart) ==
      git::Likeness::the_same)
    return;
  sys::make_directories(plan::project_state_directory(state_directory, project));
  sys::replace_file(identity_file(state_directory, project), git::identity_of(project, parse_apart), false);
}

}  // namespace hutch::supervisor
