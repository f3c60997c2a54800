#include "planner/programs/toolchains.h"

#include <dirent.h>

#include <algorithm>
#include <array>
#include <set>

#include "hazards/table.h"
#include "sys/glob.h"

namespace hutch::planner {
namespace {

struct ToolchainSign {
  std::string_view file;
  std::string_view profile;
};

constexpr auto toolchain_signs = std::to_array<ToolchainSign>({
    {"CMakeLists.txt", "cpp"},
    {"Makefile", "cpp"},
    {"configure.ac", "cpp"},
    {"meson.build", "cpp"},
    {"go.mod", "go"},
    {"go.work", "go"},
    {"build.gradle", "java"},
    {"build.gradle.kts", "java"},
    {"pom.xml", "java"},
    {"package.json", "node"},
    {".python-version", "python"},
    {".venv", "python"},
    {"Pipfile", "python"},
    {"pyproject.toml", "python"},
    {"requirements.txt", "python"},
    {"setup.py", "python"},
    {"Gemfile", "ruby"},
    {"Cargo.toml", "rust"},
});

// A folder of thousands of files holds data, and is slow to list.
std::vector<sys::DirectoryEntry> entries_if_few(const sys::FileTree& files, const Path& folder) {
  constexpr uint64_t most_bytes = 256 << 10;
  if (files.inspect(folder).size > most_bytes || files.check_access(folder, R_OK | X_OK) != 0) return {};
  return files.list(folder);
}

}  // namespace

Strings notice_toolchains(const sys::FileTree& files, const Path& project, const Path& start) {
  constexpr size_t most_folders = 64;
  sys::Paths folders{project};
  if (start != project) folders.push_back(start);
  std::set<std::string> found;
  for (size_t at = 0; at < folders.size(); ++at) {
    for (const auto& entry : entries_if_few(files, folders[at])) {
      const auto* sign = std::ranges::find(toolchain_signs, entry.name, &ToolchainSign::file);
      if (sign != toolchain_signs.end()) found.emplace(sign->profile);
      if (at == 0 && entry.type == DT_DIR && folders.size() < most_folders && !entry.name.starts_with('.') &&
          !hazards::holds_dependencies(entry.name))
        folders.push_back(project / entry.name);
    }
  }
  return {found.begin(), found.end()};
}

bool is_toolchain(const Origin& origin) {
  return origin.kind == Origin::Kind::profile && std::ranges::any_of(toolchain_signs, [&](const ToolchainSign& sign) {
           return origin == Origin::profile(std::string(sign.profile));
         });
}

bool is_toolchain_variable(const std::string& name, const Origin& origin) {
  const auto passes_it = [&](const config::Setting& setting) {
    return setting.key == config::Key::env_pass && sys::matches_glob(setting.value, name);
  };
  return is_toolchain(origin) && std::ranges::any_of(config::built_in_profiles(), [&](const auto& built_in) {
           return origin == Origin::profile(std::string(built_in.name)) &&
                  std::ranges::any_of(config::parse_profile({.text = std::string(built_in.text)}).settings, passes_it);
         });
}

}  // namespace hutch::planner
