#include "gateway/packages/installs.h"

#include <algorithm>

namespace hutch::gateway {
namespace {

using InstallKind = Install::Kind;

bool is_made_of(std::string_view text, std::string_view marks) {
  return !text.empty() && std::ranges::all_of(text, [&](char c) {
    return (c > 0 && std::isalnum(c) != 0) || marks.find(c) != std::string_view::npos;
  });
}

bool is_package_word(std::string_view text) {
  return is_made_of(text, "-._~+!") && !text.starts_with('.') && text != "-";
}

// How many of the parts, from `at` on, are a package's name. None if they aren't one.
size_t npm_name_parts(const Strings& parts, size_t at) {
  if (at >= parts.size()) return 0;
  if (!parts[at].starts_with('@')) return is_package_word(parts[at]) && !parts[at].starts_with('_') ? 1 : 0;
  return at + 1 < parts.size() && is_package_word(parts[at].substr(1)) && is_package_word(parts[at + 1]) ? 2 : 0;
}

std::string npm_name_at(const Strings& parts, size_t at) {
  return parts[at].starts_with('@') ? parts[at] + '/' + parts[at + 1] : parts[at];
}

std::optional<Install> npm_install_at(std::string_view path, const Strings& parts) {
  if (sys::is_one_of(path, {"-/ping", "-/npm/v1/keys"})) return Install{};
  if (path.starts_with("-/npm/v1/attestations/") && parts.size() <= 6 && is_made_of(path, "-._~+@/"))
    return Install{.may_tell_of_any = true};
  if (const size_t count = npm_name_parts(parts, 2);
      path.starts_with("-/package/") && count > 0 && parts.size() == count + 3 && parts.back() == "dist-tags")
    return Install{InstallKind::tags, npm_name_at(parts, 2)};
  const size_t count = npm_name_parts(parts, 0);
  if (count == 0) return std::nullopt;
  const std::string name = npm_name_at(parts, 0);
  if (parts.size() == count) return Install{InstallKind::listing, name};
  if (!is_package_word(parts.back())) return std::nullopt;
  if (parts.size() == count + 1) return Install{InstallKind::manifest, name, parts.back()};
  // Some registries repeat the scope.
  const bool is_tarball = parts[count] == "-" && path.ends_with(".tgz") &&
                          (parts.size() == count + 2 || (parts.size() == count + 3 && parts[count + 1] == parts[0]));
  return is_tarball ? std::optional(Install{InstallKind::file, name}) : std::nullopt;
}

std::optional<Install> checksums_install_at(std::string_view path) {
  const bool is_known =
      sys::is_one_of(path, {"latest", "supported"}) || path.starts_with("lookup/") || path.starts_with("tile/");
  if (!is_known || !is_made_of(path, "-._~+!@/")) return std::nullopt;
  // Those tiles hold the names of the newest versions.
  return Install{.may_tell_of_any = path.starts_with("tile/") && path.find("/data/") != std::string_view::npos};
}

std::optional<Install> go_install_at(std::string_view path, const Strings& parts) {
  if (parts.size() > 2 && parts[0] == "sumdb" && is_package_word(parts[1]))
    return checksums_install_at(path.substr(parts[0].size() + parts[1].size() + 2));
  const size_t at = path.find("/@");
  const std::string module(path.substr(0, at));
  if (at == std::string_view::npos || !is_made_of(module, "-._~+!/")) return std::nullopt;
  const std::string_view rest = path.substr(at + 1);
  if (rest == "@v/list") return Install{InstallKind::listing, module};
  if (rest == "@latest") return Install{InstallKind::manifest, module};
  const size_t dot = rest.rfind('.');
  if (!rest.starts_with("@v/") || dot == std::string_view::npos) return std::nullopt;
  const std::string version(rest.substr(3, dot - 3));
  if (!is_package_word(version) || !sys::is_one_of(rest.substr(dot), {".info", ".mod", ".zip"})) return std::nullopt;
  return Install{rest.ends_with(".info") ? InstallKind::manifest : InstallKind::file, module, version};
}

bool is_gem_install(std::string_view path, const Strings& parts, std::string_view query) {
  if (path == "api/v1/dependencies")
    return query.empty() || (query.starts_with("?gems=") && is_made_of(plan::percent_decoded(query.substr(6)), "-._,"));
  if (!query.empty() || !std::ranges::all_of(parts, is_package_word)) return false;
  return sys::is_one_of(path,
                        {"", "versions", "names", "specs.4.8.gz", "latest_specs.4.8.gz", "prerelease_specs.4.8.gz"}) ||
         (parts.size() == 2 && (parts[0] == "info" || (parts[0] == "gems" && path.ends_with(".gem")))) ||
         (parts.size() == 3 && path.starts_with("quick/Marshal.4.8/") && path.ends_with(".gemspec.rz"));
}

// GROUP/ARTIFACT/VERSION/ARTIFACT-..., or what Maven keeps beside those.
bool is_maven_install(std::string_view path, const Strings& parts) {
  if (path.starts_with(".meta/prefixes.txt") && parts.size() == 2) return is_package_word(parts[1]);
  if (parts.empty() || !std::ranges::all_of(parts, is_package_word)) return false;
  const std::string& file = parts.back();
  return file.starts_with("maven-metadata.xml") || file.starts_with("archetype-catalog.xml") ||
         (parts.size() >= 4 && file.starts_with(parts[parts.size() - 3] + '-'));
}

std::string crate_folder(const std::string& crate) {
  if (crate.size() < 3) return std::to_string(crate.size());
  return crate.size() == 3 ? "3/" + crate.substr(0, 1) : crate.substr(0, 2) + '/' + crate.substr(2, 2);
}

std::string whole_crate_pattern(const std::string& pattern) {
  return pattern.find('{') == std::string::npos ? pattern + "/{crate}/{version}/download" : pattern;
}

}  // namespace

std::optional<Install> install_at(plan::Ecosystem ecosystem, std::string_view path, std::string_view query) {
  using enum plan::Ecosystem;
  if (path.size() + query.size() > (ecosystem == ruby ? 8 : 1) * max_install_path_bytes) return std::nullopt;
  const Strings parts = sys::split(path, '/');
  if (ecosystem == ruby) return is_gem_install(path, parts, query) ? std::optional(Install{}) : std::nullopt;
  if (!query.empty() || parts.empty()) return std::nullopt;
  switch (ecosystem) {
    case npm:
      return npm_install_at(path, parts);
    case python:
      if (parts.size() != 1 || !is_package_word(parts[0]) || python_file_of(path)) return std::nullopt;
      return Install{InstallKind::listing, parts[0]};
    case cargo:
      if (path == "config.json") return Install{InstallKind::settings};
      if (!is_made_of(parts.back(), "-_") || path != listing_path(cargo, parts.back())) return std::nullopt;
      return Install{InstallKind::listing, parts.back()};
    case go:
      return go_install_at(path, parts);
    case go_checksums:
      return checksums_install_at(path);
    default:
      return is_maven_install(path, parts) ? std::optional(Install{}) : std::nullopt;
  }
}

std::string listing_path(plan::Ecosystem ecosystem, const std::string& package) {
  if (ecosystem == plan::Ecosystem::cargo) return sys::lowercase(crate_folder(package) + '/' + package);
  if (ecosystem == plan::Ecosystem::go) return package + "/@v/list";
  return ecosystem == plan::Ecosystem::python ? package + '/' : package;
}

std::optional<std::string> npm_package_of(std::string_view path) {
  const Strings parts = sys::split(path, '/');
  const auto scope = std::ranges::find_if(parts, [](const std::string& part) { return part.starts_with('@'); });
  const auto dash = std::ranges::find(parts.rbegin(), parts.rend(), "-");
  if (scope == parts.end() && (dash == parts.rend() || dash + 1 == parts.rend() || !path.ends_with(".tgz")))
    return std::nullopt;
  const size_t at = scope != parts.end() ? scope - parts.begin() : parts.rend() - dash - 2;
  return npm_name_parts(parts, at) > 0 ? std::optional(npm_name_at(parts, at)) : std::nullopt;
}

std::optional<PythonFile> python_file_of(std::string_view path) {
  std::string_view name = path.substr(path.rfind('/') + 1);
  constexpr auto endings =
      std::to_array<std::string_view>({".whl", ".tar.gz", ".zip", ".tar.bz2", ".tar.xz", ".tgz", ".tar"});
  const auto* ending = std::ranges::find_if(endings, [&](std::string_view one) { return name.ends_with(one); });
  if (ending == endings.end() || !is_package_word(name)) return std::nullopt;
  name.remove_suffix(ending->size());
  const bool is_wheel = ending == endings.begin();
  const size_t dash = is_wheel ? name.find('-') : name.rfind('-');
  if (dash == 0 || dash == std::string_view::npos) return std::nullopt;
  std::string project = sys::lowercase(name.substr(0, dash));
  std::ranges::replace_if(project, [](char c) { return c == '_' || c == '.'; }, '-');
  const std::string_view rest = name.substr(dash + 1);
  return PythonFile{sys::join(sys::split(project, '-'), "-"), std::string(rest.substr(0, rest.find('-')))};
}

std::string crate_url(std::string pattern, const std::string& crate, const std::string& version,
                      const std::string& checksum) {
  pattern = whole_crate_pattern(pattern);
  for (const auto& [mark, value] : {std::pair<const char*, std::string>{"{prefix}", crate_folder(crate)},
                                    {"{lowerprefix}", sys::lowercase(crate_folder(crate))},
                                    {"{crate}", crate},
                                    {"{version}", version},
                                    {"{sha256-checksum}", checksum}})
    pattern = sys::replace_all(std::move(pattern), mark, value);
  return pattern;
}

// A prefix has one part or two, so there may be two places to look.
Strings crates_of(const std::string& pattern, std::string_view path) {
  const std::string whole = whole_crate_pattern(pattern);
  const size_t start = whole.find('/', whole.find("//") + 2);
  const size_t mark = whole.find("{crate}");
  if (start >= mark || mark == std::string::npos || !path.starts_with(whole.substr(start, whole.find('{') - start)))
    return {};
  const std::string before = whole.substr(start, mark - start);
  const size_t first = sys::split(before + '.', '/').size() - 1;
  const Strings parts = sys::split(path, '/');
  Strings crates;
  for (size_t at = first; at < parts.size() && at <= first + (before.find("prefix}") == std::string::npos ? 0 : 1);
       ++at) {
    const size_t dot = parts[at].find('.');
    // As in NAME-1.0.0.crate.
    const std::string name = dot == std::string::npos ? parts[at] : parts[at].substr(0, parts[at].rfind('-', dot));
    if (is_made_of(name, "-_")) crates.insert(crates.begin(), name);
  }
  return crates;
}

}  // namespace hutch::gateway
