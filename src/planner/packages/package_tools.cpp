#include "planner/packages/package_tools.h"

#include <algorithm>

namespace hutch::planner {
namespace {

// Bundler has its own idea of where the index of a source is.
constexpr std::string_view ask_for_gem_sources =
    R"(-e 'puts Gem.sources.to_a; require "bundler"; require "bundler/fetcher"
  Gem.sources.each { |url| puts Bundler::Fetcher::Base.allocate.tap { |fetcher|
    fetcher.define_singleton_method(:remote_uri) { URI(url) } }.fetch_uri }')";

std::optional<Path> locate_settings_file(std::string_view place, const Site& site) {
  if (place.starts_with("~/")) return site.caller.home / place.substr(2);
  if (!place.starts_with("${")) return Path(place);
  const std::string_view name = place.substr(2, place.find('}') - 2);
  const auto program = name.starts_with('@') ? find_untouched_program(site, name.substr(1)) : std::nullopt;
  const auto start = program ? site.files.resolve(*program).path.parent().parent() : site.caller.environment.path(name);
  return start ? std::optional(Path(sys::format("{}{}", *start, place.substr(name.size() + 3)))) : std::nullopt;
}

}  // namespace

const std::vector<PackageTool>& package_tools() {
  using enum plan::Ecosystem;
  // clang-format off
  static const std::vector<PackageTool> tools{
    {npm, "node", {"npm", "npx", "pnpm", "pnpx", "yarn", "bun", "bunx", "corepack"},
     {{"${NPM_CONFIG_USERCONFIG}", read_npmrc}, {"${npm_config_userconfig}", read_npmrc}, {"~/.npmrc", read_npmrc},
      {"${XDG_CONFIG_HOME}/pnpm/auth.ini", read_npmrc}, {"~/.config/pnpm/auth.ini", read_npmrc},
      {"~/.config/pnpm/rc", read_npmrc}, {"~/.yarnrc", read_yarnrc}, {"~/.yarnrc.yml", read_yarnrc_yaml},
      {"~/.bunfig.toml", read_bunfig}, {"${NPM_CONFIG_GLOBALCONFIG}", read_npmrc}, {"${@node}/etc/npmrc", read_npmrc},
      {"/etc/npmrc", read_npmrc}},
     {"*_CONFIG_*REGISTRY", "*_config_*registry", "npm_config_//*", "NPM_CONFIG_CAFILE", "npm_config_cafile",
      "NPM_CONFIG_*CONFIG", "npm_config_userconfig", "YARN_REGISTRY", "YARN_NPM_*", "COREPACK_NPM_*"}, take_node_variable,
     {{"npm", "config list --json", "registry\": "}, {"pnpm", "config list --json", "registry\": "},
      {"yarn", "config get registry || \"$0\" config get npmRegistryServer", ""}}},
    {python, "python", {"pip", "pip3", "uv", "uvx", "pipx", "poetry"},
     {{"${PIP_CONFIG_FILE}", read_pip_conf}, {"${XDG_CONFIG_HOME}/pip/pip.conf", read_pip_conf},
      {"~/.config/pip/pip.conf", read_pip_conf}, {"~/.pip/pip.conf", read_pip_conf}, {"/etc/pip.conf", read_pip_conf},
      {"${XDG_CONFIG_HOME}/uv/uv.toml", read_uv_toml}, {"~/.config/uv/uv.toml", read_uv_toml},
      {"/etc/uv/uv.toml", read_uv_toml}, {"${NETRC}", read_netrc, true}, {"~/.netrc", read_netrc, true}},
     {"PIP_*INDEX_URL", "PIP_CERT", "PIP_CONFIG_FILE", "UV_*INDEX*"}, take_python_variable,
     {{"python3", "-m pip install --help", "Package Index (default", false, "COLUMNS=1000"},
      {"python3", "-m pip config list", "index-url="},
      {"uv", "pip install --help", "default package index", true, "COLUMNS=1000"}}},
    {cargo, "rust", {"cargo"},
     {{"${CARGO_HOME}/config.toml", read_cargo_toml}, {"${CARGO_HOME}/credentials.toml", read_cargo_toml, true},
      {"~/.cargo/config.toml", read_cargo_toml}, {"~/.cargo/credentials.toml", read_cargo_toml, true},
      {"~/.cargo/credentials", read_cargo_toml, true}},
     {"CARGO_REGISTRIES_*"}, take_cargo_variable,
     // It has no way to print its default, but logs what it tries to reach.
     {{"cargo", "search hutch --config net.retry=0", "/config.json", true, "CARGO_HOME=/tmp/cargo CARGO_LOG=debug"}}},
    {go, "go", {"go"},
     {{"${XDG_CONFIG_HOME}/go/env", read_go_env}, {"~/.config/go/env", read_go_env},
      {"${NETRC}", read_netrc, true}, {"~/.netrc", read_netrc, true}},
     {"GOPROXY", "GOSUMDB"}, take_go_variable,
     {{"go", "env", "GO"}}},
    {ruby, "ruby", {"gem", "bundle", "bundler"},
     {{"~/.gemrc", read_gemrc}, {"~/.config/gem/gemrc", read_gemrc}, {"/etc/gemrc", read_gemrc},
      {"~/.bundle/config", read_bundler_config}},
     {"BUNDLE_*__*"}, take_bundler_variable,
     {{"ruby", ask_for_gem_sources, ""}}},
    {maven, "java", {"mvn", "mvnw", "gradle", "gradlew"},
     {{"~/.m2/settings.xml", read_maven_settings}},
     {}, nullptr,
     {{"mvn", "--offline --batch-mode --quiet -Duser.home=\"$HOME\" hutch:hutch:1:hutch", "Cannot access"}}},
  };
  // clang-format on
  return tools;
}

const PackageTool& tool_of(plan::Ecosystem ecosystem) {
  return *std::ranges::find(package_tools(),
                            ecosystem == plan::Ecosystem::go_checksums ? plan::Ecosystem::go : ecosystem,
                            &PackageTool::ecosystem);
}

// The list of profiles lacks those that others include, but the programs that they grant tell of them.
bool has_add_on(const Policy& policy, std::string_view profile) {
  return std::ranges::count(policy.files.program_names, Origin::profile(std::string(profile)),
                            &config::Asked<std::string>::origin) > 0;
}

std::optional<std::string> find_untouched_program(const Site& site, std::string_view name) {
  auto program = find_on_path(site.files, site.trusted_search_path(), std::string(name));
  return program && site.is_untouched(site.files.resolve(*program)) ? program : std::nullopt;
}

sys::Paths find_settings_files(const PackageTool& tool, const Site& site, Strings& remarks) {
  sys::Paths files;
  for (const auto& entry : tool.files) {
    const auto spelled = locate_settings_file(entry.place, site);
    const Resolved file = spelled ? site.files.resolve(*spelled) : Resolved{.error = ENOENT};
    const bool is_usable = file.is_file() && site.is_untouched(file);
    if (file.is_file() && !is_usable) {
      remarks.push_back(
          sys::format("--packages leaves out {}, since a sandboxed command could have written it; keep it "
                      "where no sandbox can write",
                      site.caller.shown(*spelled)));
    }
    files.push_back(is_usable ? file.path : Path());
  }
  return files;
}

RegistrySettings read_registry_settings(const PackageTool& tool, const sys::Paths& files, const ReadFile& read,
                                        const config::Caller& caller) {
  RegistrySettings found(tool.ecosystem, caller);
  for (const auto pattern : tool.variables) {
    for (const auto& [name, value] : caller.environment.matching(std::string(pattern))) {
      found.source = name;
      tool.take_variable(name, std::string(value), found);
    }
  }
  for (size_t i = 0; i < files.size(); ++i) {
    if (files[i].empty()) continue;
    found.source = caller.shown(files[i]);
    const auto text = read(files[i]);
    if (text && text->size() <= RegistrySettings::max_file_bytes) {
      tool.files.at(i).read(sys::without_byte_order_mark(*text), found);
    } else {
      found.remarks.push_back(sys::format("--packages leaves out {}, which is unreadable or over 1 MiB", found.source));
    }
  }
  found.finish();
  return found;
}

// An answer brings no login, since the broker would not find it again.
void take_answer(const PackageTool::Question& question, std::string_view output, RegistrySettings& found) {
  const auto without_login = [](std::string url) {
    const size_t start = url.find("//") + 2;
    const size_t at = url.rfind('@', url.find('/', start));
    return at == std::string::npos || at < start ? url : url.erase(start, at + 1 - start);
  };
  found.source = question.program == "python3" ? "pip" : question.program;
  for (const auto& line : sys::split(output, '\n')) {
    if (line.find(question.mark) == std::string::npos) continue;
    if (const size_t equals = line.find('='); question.program == "go" && equals != std::string::npos) {
      // NAME="VALUE". What has a login was in the settings.
      const std::string value = line.size() < equals + 3 ? "" : line.substr(equals + 2, line.size() - equals - 3);
      if (value.find('@') == std::string::npos) take_go_variable(line.substr(0, equals), value, found);
      continue;
    }
    for (const auto& url : urls_in(line))
      found.add(without_login(url.ends_with("/config.json") ? url.substr(0, url.rfind('/')) : url));
  }
}

}  // namespace hutch::planner
