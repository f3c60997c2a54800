// The settings of pip, uv, cargo, Go, RubyGems and Bundler.
#include <algorithm>

#include "planner/packages/registry_settings.h"
#include "settings/yaml.h"

namespace hutch::planner {
namespace {

using settings::as_table;
using settings::as_text;
using settings::value_at;

settings::Document toml_or_nothing(std::string_view text) {
  return settings::parse_document(text, settings::Format::toml).value_or(settings::Document());
}

// A name as variables spell it, in lower case.
std::string index_name(std::string_view name) {
  std::string spelled = sys::lowercase(name);
  std::ranges::replace_if(spelled, [](char c) { return c == '-' || c == '.'; }, '_');
  return spelled;
}

// The NAME of a variable that is PREFIX, NAME and SUFFIX.
std::optional<std::string> name_between(std::string_view name, std::string_view prefix, std::string_view suffix) {
  if (name.size() <= prefix.size() + suffix.size() || !name.starts_with(prefix) || !name.ends_with(suffix))
    return std::nullopt;
  return index_name(name.substr(prefix.size(), name.size() - prefix.size() - suffix.size()));
}

Strings words_of_setting(std::string text) {
  std::ranges::replace_if(text, [](char c) { return c == '\t' || c == '\r' || c == '\n'; }, ' ');
  return sys::split(text, ' ');
}

void take_uv_table(const settings::Document& table, RegistrySettings& found) {
  const std::string usual = as_text(value_at(table, {"index-url"}));
  found.add(usual);
  found.replaces_default |= !usual.empty();
  for (const auto& url : settings::as_list(value_at(table, {"extra-index-url"}))) found.add(as_text(url));
}

void take_cargo_index(const std::string& name, const std::string& index, RegistrySettings& found) {
  constexpr std::string_view sparse = "sparse+";
  if (index.starts_with(sparse)) {
    found.add(found.urls_by_name.try_emplace(name, index.substr(sparse.size())).first->second);
  } else if (!index.empty() && !index.starts_with("file:")) {
    found.remarks.push_back(sys::format(
        "cargo's registry {} has its index in git, which --packages does not lend; use its sparse index", name));
  }
}

// "NAME", "NAME+KEY" or "NAME+KEY URL".
void take_checksum_database(const std::string& value, RegistrySettings& found) {
  const Strings words = words_of_setting(value);
  if (words.empty() || words[0] == "off") return;
  found.add(words.size() > 1 ? words[1] : "https://" + words[0].substr(0, words[0].find('+')),
            plan::Ecosystem::go_checksums);
}

}  // namespace

void read_pip_conf(std::string_view text, RegistrySettings& found) {
  std::string key;
  for (const auto& line : sys::split(text, '\n')) {
    std::string_view value = sys::trim(line);
    if (value.empty() || value.starts_with('#') || value.starts_with(';')) continue;
    const size_t parting = value.find_first_of("=:");
    // An indented line goes on with the last value.
    if (key.empty() || (line[0] != ' ' && line[0] != '\t')) {
      key = parting == std::string_view::npos ? "" : index_name(sys::trim(value.substr(0, parting)));
      value = sys::trim(value.substr(parting + 1));
    }
    if (key == "cert") found.authority_files.emplace_back(value);
    for (const auto& url : key.ends_with("index_url") ? words_of_setting(std::string(value)) : Strings{})
      found.add(url);
  }
}

void read_uv_toml(std::string_view text, RegistrySettings& found) {
  const settings::Document document = toml_or_nothing(text);
  take_uv_table(document, found);
  take_uv_table(value_at(document, {"pip"}), found);
  for (const auto& index : settings::as_list(value_at(document, {"index"}))) {
    const std::string url = as_text(value_at(index, {"url"}));
    found.add(url);
    found.urls_by_name.try_emplace(index_name(as_text(value_at(index, {"name"}))), url);
    found.replaces_default |= value_at(index, {"default"}) == true;
  }
}

void take_python_variable(const std::string& name, const std::string& value, RegistrySettings& found) {
  if (const auto index = name_between(name, "UV_INDEX_", "_USERNAME")) found.logins_by_name[*index].user = value;
  if (const auto index = name_between(name, "UV_INDEX_", "_PASSWORD")) found.logins_by_name[*index].password = value;
  if (name == "PIP_CERT") found.authority_files.push_back(value);
  if (!name.ends_with("_INDEX_URL") && !sys::is_one_of(name, {"UV_INDEX", "UV_DEFAULT_INDEX"})) return;
  found.replaces_default |= name == "UV_DEFAULT_INDEX" || name == "UV_INDEX_URL";
  for (const auto& word : words_of_setting(value)) {
    const size_t equals = word.substr(0, word.find("://")).find('=');
    found.add(word.substr(equals + 1));
    if (equals != std::string::npos)
      found.urls_by_name.try_emplace(index_name(word.substr(0, equals)), word.substr(equals + 1));
  }
}

// Its `default` entry is for no registry in particular, so that goes nowhere.
void read_netrc(std::string_view text, RegistrySettings& found) {
  Strings words;
  for (const auto& line : sys::split(text, '\n')) {
    if (!sys::trim(line).starts_with('#')) std::ranges::move(words_of_setting(line), std::back_inserter(words));
  }
  words.emplace_back("default");
  std::string host;
  plan::RegistryLogin login;
  for (size_t i = 0; i < words.size(); ++i) {
    const std::string& word = words[i];
    if (word == "machine" || word == "default")
      found.add_login("//" + std::exchange(host, ""), std::exchange(login, {}), true);
    std::string* field = word == "machine"    ? &host
                         : word == "login"    ? &login.user
                         : word == "password" ? &login.password
                                              : nullptr;
    if (field == nullptr || i + 2 >= words.size()) continue;
    *field = words[++i];
    if (field->size() > 1 && field->starts_with('"') && field->ends_with('"'))
      *field = field->substr(1, field->size() - 2);
  }
}

// Both the config and the credentials. The token of `[registry]` is only for publishing.
void read_cargo_toml(std::string_view text, RegistrySettings& found) {
  const settings::Document document = toml_or_nothing(text);
  for (const auto& entry : as_table(value_at(document, {"registries"}))) {
    take_cargo_index(index_name(entry.key()), as_text(value_at(entry.value(), {"index"})), found);
    if (const std::string token = as_text(value_at(entry.value(), {"token"})); !token.empty())
      found.logins_by_name.try_emplace(index_name(entry.key()), plan::RegistryLogin{.authorization = token});
  }
  for (const auto& entry : as_table(value_at(document, {"source"}))) {
    take_cargo_index(sys::format("source.{}", std::string_view(entry.key())),
                     as_text(value_at(entry.value(), {"registry"})), found);
  }
  found.replaces_default |= value_at(document, {"source", "crates-io", "replace-with"}).is_string();
  if (const std::string file = as_text(value_at(document, {"http", "cainfo"})); !file.empty())
    found.authority_files.push_back(file);
}

void take_cargo_variable(const std::string& name, const std::string& value, RegistrySettings& found) {
  if (const auto registry = name_between(name, "CARGO_REGISTRIES_", "_INDEX"))
    take_cargo_index(*registry, value, found);
  if (const auto registry = name_between(name, "CARGO_REGISTRIES_", "_TOKEN"))
    found.logins_by_name[*registry].authorization = value;
}

void read_go_env(std::string_view text, RegistrySettings& found) {
  for (const auto& line : sys::split(text, '\n')) {
    const std::string name = line.substr(0, line.find('='));
    if (name != line && !found.caller.environment.get(name))
      take_go_variable(name, line.substr(name.size() + 1), found);
  }
}

void take_go_variable(const std::string& name, const std::string& value, RegistrySettings& found) {
  if (name == "GOSUMDB") take_checksum_database(value, found);
  for (const auto& entry : name == "GOPROXY" ? sys::split(sys::replace_all(value, "|", ","), ',') : Strings{}) {
    const std::string url(sys::trim(entry));
    if (!sys::is_one_of(url, {"direct", "off"}))
      found.add(url.find(":/") == std::string::npos ? "https://" + url : url);
  }
}

void read_gemrc(std::string_view text, RegistrySettings& found) {
  const settings::Document document = settings::parse_yaml(text).value_or(settings::Document());
  for (const char* key : {":sources", "sources"}) {
    for (const auto& url : settings::as_list(value_at(document, {key}))) found.add(as_text(url));
  }
}

void read_bundler_config(std::string_view text, RegistrySettings& found) {
  for (const auto& entry : as_table(settings::parse_yaml(text).value_or(settings::Document())))
    take_bundler_variable(entry.key(), as_text(entry.value()), found);
}

// A setting is a login if its name is a source's URL or host.
void take_bundler_variable(const std::string& name, const std::string& value, RegistrySettings& found) {
  constexpr std::string_view prefix = "BUNDLE_";
  if (!name.starts_with(prefix)) return;
  const std::string key =
      sys::replace_all(sys::replace_all(sys::lowercase(name.substr(prefix.size())), "___", "-"), "__", ".");
  const std::string family = key.substr(0, key.find('.'));
  if (family == "mirror") found.add(value);
  if (family == key || key == "github.https" || sys::is_one_of(family, {"mirror", "build", "gem", "local"})) return;
  const bool is_url = key.find("://") != std::string::npos;
  const std::string place = found.implied.emplace_back(is_url ? key : "//" + key);
  const size_t colon = std::min(value.find(':'), value.size());
  found.add_login(place,
                  {.user = plan::percent_decoded(value.substr(0, colon)),
                   .password = plan::percent_decoded(value.substr(std::min(colon + 1, value.size())))},
                  !is_url);
}

}  // namespace hutch::planner
