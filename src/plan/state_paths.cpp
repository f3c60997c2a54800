#include "plan/state_paths.h"

#include "sys/files.h"
#include "sys/process.h"
#include "sys/text.h"

namespace hutch::plan {

namespace {

void collect_names(const sys::Path& root, const std::string& prefix, Strings& found) {
  for (const auto& entry : sys::list_directory(root / prefix)) {
    const std::string name = prefix + entry.name;
    if (name.ends_with('%')) {
      collect_names(root, name + "/", found);
    } else {
      found.push_back(decode_from_path(name));
    }
  }
}

}  // namespace

Strings encoded_names_in(const sys::Path& directory) {
  Strings found;
  collect_names(directory, "", found);
  return found;
}

bool was_writable(const sys::Path& state_directory, sys::Path path) {
  while (!path.is_root() && !sys::try_lstat(writable_records(state_directory) / encode_as_path(path)))
    path = path.parent();
  return !path.is_root();
}

namespace {

Strings program_folders() { return sys::split(sys::get_env("PATH").value_or("") + ":/usr/bin:/bin", ':'); }

}  // namespace

std::optional<std::string> trusted_real_path(const sys::Path& state_directory, const std::string& path) {
  if (!path.starts_with('/') || was_writable(state_directory, sys::Path(path))) return std::nullopt;
  auto real = sys::real_path(path);
  if (real && was_writable(state_directory, sys::Path(*real))) real.reset();
  return real;
}

std::optional<std::string> find_trusted_program(const sys::Path& state_directory, const std::string& name) {
  for (const auto& folder : program_folders()) {
    const auto found = sys::find_program(name, folder);
    if (!found || !trusted_real_path(state_directory, folder)) continue;
    if (auto program = trusted_real_path(state_directory, *found)) return program;
  }
  return std::nullopt;
}

Strings trusted_environment(const sys::Path& state_directory) {
  Strings folders = program_folders();
  std::erase_if(folders, [&](const std::string& folder) { return !trusted_real_path(state_directory, folder); });
  Strings environment = sys::whole_environment();
  std::erase_if(environment, [](const std::string& entry) { return entry.starts_with("PATH="); });
  // A shell takes an empty one for the current directory.
  environment.push_back("PATH=" + (folders.empty() ? "/dev/null" : sys::join(folders, ":")));
  return environment;
}

std::string encode_as_path(std::string_view text) {
  constexpr size_t piece_bytes = 200;  // File names end at 255.
  std::string path;

  for (const char c : text) {
    if (path.size() - (path.rfind('/') + 1) >= piece_bytes) path += "%/";
    if (c == '%' || c == '+') {
      path += c == '%' ? "%25" : "%2B";
    } else {
      path += c == '/' ? '+' : c;
    }
  }
  return path;
}

std::string decode_from_path(std::string_view path) {
  std::string text;
  while (!path.empty()) {
    size_t used = 1;
    if (path.starts_with("%/")) {
      used = 2;
    } else if (path.starts_with("%25") || path.starts_with("%2B")) {
      text += path[2] == '5' ? '%' : '+';
      used = 3;
    } else {
      text += path[0] == '+' ? '/' : path[0];
    }
    path.remove_prefix(used);
  }
  return text;
}

sys::Path project_state_directory(const sys::Path& state_directory, const sys::Path& project) {
  return state_directory / "v1/projects" / encode_as_path(project);
}

sys::Path base_state_directory(const sys::Path& kept, const std::string& base) {
  return kept / "state" / encode_as_path("@" + base);
}

sys::Path checkpoints_directory(const sys::Path& state_directory, const sys::Path& project) {
  return project_state_directory(state_directory, project) / "checkpoints";
}

sys::Path last_run_mark(const sys::Path& state_directory, const sys::Path& project) {
  return checkpoints_directory(state_directory, project) / "last-run";
}

sys::Path watch_directory(const sys::Path& state_directory, const sys::Path& project, const std::string& run) {
  return project_state_directory(state_directory, project) / "watch" / run;
}

sys::Path held_list(const sys::Path& state_directory, const sys::Path& project) {
  return project_state_directory(state_directory, project) / "held";
}

sys::Path drafts_directory(const sys::Path& state_directory) { return state_directory / "v1/drafts"; }

sys::Path writable_records(const sys::Path& state_directory) { return state_directory / "v1/writable"; }

sys::Path images_directory(const sys::Path& state_directory) { return state_directory / "v1/images"; }

sys::Path root_changes_directory(const sys::Path& kept) { return kept / "roots"; }

sys::Path login_directory(const sys::Path& state_directory, const std::string& name) {
  return state_directory / "v1/logins" / name;
}

sys::Path remotes_record(const sys::Path& state_directory, const sys::Path& git_directory) {
  return state_directory / "v1/remotes" / encode_as_path(git_directory);
}

}  // namespace hutch::plan
