// The settings of npm, pnpm, Yarn and Bun.
#include "planner/packages/registry_settings.h"
#include "settings/yaml.h"

namespace hutch::planner {
namespace {

std::string_view without_npm_quotes(std::string_view text) {
  text = sys::trim(text);
  const size_t close = text.starts_with('"') || text.starts_with('\'') ? text.find(text[0], 1) : std::string_view::npos;
  return close != std::string_view::npos ? text.substr(1, close - 1)
                                         : sys::trim(text.substr(0, text.find_first_of(";#")));
}

plan::RegistryLogin bearer_login(const std::string& token) {
  return {.authorization = token.empty() ? "" : "Bearer " + token};
}

void take_npm_setting(const std::string& key, const std::string& value, RegistrySettings& found) {
  if (key == "registry" || (key.starts_with('@') && key.ends_with(":registry"))) found.add(value);
  if (key == "cafile")
    found.authority_files.push_back(value.starts_with("~/") ? found.caller.home.text() + value.substr(1) : value);
  const size_t colon = key.rfind(':');
  if (!key.starts_with("//") || colon == std::string::npos || value.empty()) return;
  const std::string place = key.substr(0, colon);
  const std::string part = sys::lowercase(key.substr(colon + 1));
  if (!sys::is_one_of(part, {"_authtoken", "_auth", "username", "_password"})) return;
  found.implied.push_back(place);
  if (part == "_authtoken") found.add_login(place, bearer_login(value));
  if (part == "_auth") found.add_login(place, {.authorization = "Basic " + value});
  if (part != "username" && part != "_password") return;
  found.urls_by_name[place] = place;
  plan::RegistryLogin& login = found.logins_by_name[place];
  login.is_base64 = true;
  if (std::string& field = part == "username" ? login.user : login.password; field.empty()) field = value;
}

plan::RegistryLogin yarn_login(const std::string& token, const std::string& ident) {
  const size_t colon = ident.find(':');
  if (!token.empty() || ident.empty()) return bearer_login(token);
  if (colon == std::string::npos) return {.authorization = "Basic " + ident};
  return {.user = ident.substr(0, colon), .password = ident.substr(colon + 1)};
}

void take_yarn_table(const settings::Document& table, const std::string& usual_url, RegistrySettings& found) {
  const auto text = [&](std::string_view key) {
    return found.expanded(settings::as_text(settings::value_at(table, {key})));
  };
  const std::string own = text("npmRegistryServer");
  found.add(own);
  found.add_login(own.empty() ? usual_url : own, yarn_login(text("npmAuthToken"), text("npmAuthIdent")));
}

void take_bun_registry(const settings::Document& entry, RegistrySettings& found) {
  const auto text = [&](std::string_view key) {
    return found.expanded(settings::as_text(settings::value_at(entry, {key})), true);
  };
  const std::string url = entry.is_string() ? found.expanded(settings::as_text(entry), true) : text("url");
  // With no user, Bun takes the password for a token.
  const size_t login = url.find("://:");
  if (const size_t at = url.rfind('@'); login != std::string::npos && at != std::string::npos && at > login)
    found.add_login(url, bearer_login(url.substr(login + 4, at - login - 4)));
  found.add(url);
  found.add_login(url, bearer_login(text("token")));
  found.add_login(url, {.user = text("username"), .password = text("password")});
}

}  // namespace

void read_npmrc(std::string_view text, RegistrySettings& found) {
  for (const auto& whole : sys::split(text, '\n')) {
    const std::string_view line = sys::trim(whole);
    const size_t equals = line.find('=');
    if (equals == std::string_view::npos || line.starts_with(';') || line.starts_with('#')) continue;
    take_npm_setting(found.expanded(without_npm_quotes(line.substr(0, equals))),
                     found.expanded(without_npm_quotes(line.substr(equals + 1))), found);
  }
}

void read_yarnrc(std::string_view text, RegistrySettings& found) {
  for (const auto& whole : sys::split(text, '\n')) {
    const std::string_view line = sys::trim(whole);
    const size_t space = line.find_first_of(" \t");
    if (space == std::string_view::npos) continue;
    take_npm_setting(std::string(without_npm_quotes(line.substr(0, space))),
                     std::string(without_npm_quotes(line.substr(space))), found);
  }
}

void read_yarnrc_yaml(std::string_view text, RegistrySettings& found) {
  const settings::Document document = settings::parse_yaml(text).value_or(settings::Document());
  const std::string usual = found.expanded(settings::as_text(settings::value_at(document, {"npmRegistryServer"})));
  for (const auto& entry : settings::as_table(settings::value_at(document, {"npmRegistries"})))
    take_yarn_table(entry.value(), found.implied.emplace_back(entry.key()), found);
  take_yarn_table(document, "", found);
  for (const auto& entry : settings::as_table(settings::value_at(document, {"npmScopes"})))
    take_yarn_table(entry.value(), usual, found);
}

void read_bunfig(std::string_view text, RegistrySettings& found) {
  const settings::Document document =
      settings::parse_document(text, settings::Format::toml).value_or(settings::Document());
  take_bun_registry(settings::value_at(document, {"install", "registry"}), found);
  for (const auto& entry : settings::as_table(settings::value_at(document, {"install", "scopes"})))
    take_bun_registry(entry.value(), found);
}

void take_node_variable(const std::string& name, const std::string& value, RegistrySettings& found) {
  const auto other = [&](const char* variable) {
    return std::string(found.caller.environment.get(variable).value_or(""));
  };
  constexpr std::string_view mark = "_config_";
  if (const size_t at = sys::lowercase(name).find(mark); at != std::string::npos) {
    const std::string key = name.substr(at + mark.size());
    take_npm_setting(key.starts_with("//") ? key : sys::lowercase(key), value, found);
  }
  if (sys::is_one_of(name, {"YARN_REGISTRY", "YARN_NPM_REGISTRY_SERVER", "COREPACK_NPM_REGISTRY"})) found.add(value);
  if (name == "YARN_NPM_REGISTRY_SERVER")
    found.add_login(value, yarn_login(other("YARN_NPM_AUTH_TOKEN"), other("YARN_NPM_AUTH_IDENT")));
  if (name == "COREPACK_NPM_REGISTRY") found.add_login(value, bearer_login(other("COREPACK_NPM_TOKEN")));
}

}  // namespace hutch::planner
