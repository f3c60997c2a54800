#pragma once

#include "plan/packages.h"

// Which requests are part of an install. Nothing else reaches a registry, so nothing else can use its login.
namespace hutch::gateway {

struct Install {
  enum class Kind : uint8_t {
    listing,     // A package's versions.
    manifest,    // One of them, by its number or by a name such as `latest`.
    tags,        // Those names, of npm.
    file,        // Of one version.
    settings,    // The config.json of a cargo registry.
    unversioned  // It tells of no version, and passes as it is.
  };

  Kind kind = Kind::unversioned;
  std::string package;
  std::string version;
  bool may_tell_of_any = false;  // It passes as it is, but not under a cut-off.
};

constexpr size_t max_install_path_bytes = 1024;

// `path` is below the registry's, unescaped. `query` has its question mark.
std::optional<Install> install_at(plan::Ecosystem ecosystem, std::string_view path, std::string_view query);

// Where a package's versions are listed, below the registry.
std::string listing_path(plan::Ecosystem ecosystem, const std::string& package);

// Whose file a path on any host may be. Only that package's listing can confirm it.
std::optional<std::string> npm_package_of(std::string_view path);

struct PythonFile {
  std::string project;  // Normalised.
  std::string version;
};

std::optional<PythonFile> python_file_of(std::string_view path);

// `pattern` is the `dl` of a cargo registry.
std::string crate_url(std::string pattern, const std::string& crate, const std::string& version,
                      const std::string& checksum);
Strings crates_of(const std::string& pattern, std::string_view path);

}  // namespace hutch::gateway
