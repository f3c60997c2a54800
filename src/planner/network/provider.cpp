#include "planner/network/provider.h"

#include <algorithm>

#include "settings/hooks.h"
#include "settings/provider_settings.h"
#include "settings/values.h"
#include "sys/error.h"

namespace hutch::planner {
namespace {

// `*` stands for every file of the set-up.
std::vector<Given> values_at(const std::map<std::string, std::string>& places, const AgentSetup& setup) {
  std::vector<Given> values;
  for (const auto& [file, key] : places) {
    if (file == "*") {
      std::ranges::move(setup.setting(key), std::back_inserter(values));
    } else if (auto found = setup.setting(setup.file(file), sys::split(key, '/'))) {
      values.push_back(std::move(*found));
    }
  }
  std::erase_if(values, [](const Given& given) { return given.value.starts_with('$'); });
  return values;
}

std::vector<Given> given_urls(const config::RelaySpec& relay, const AgentSetup& setup, bool with_variable) {
  if (!relay.follows_url_env) return {};
  std::vector<Given> values = values_at(relay.url_setting, setup);
  if (with_variable) std::ranges::move(setup.variable(relay.url_env), std::back_inserter(values));
  return values;
}

std::optional<ChosenUrl> url_among(const std::vector<Given>& values, const config::RelaySpec& relay,
                                   const AgentSetup& setup) {
  const auto is_usual = [&](std::string_view url) { return url == relay.upstream || url == relay.upstream + "/"; };
  const auto given = setup.believed(values, relay.url_env);
  if (!given || is_usual(given->value)) return std::nullopt;
  const bool is_fixed = is_in_projects_table(values[0]);
  return ChosenUrl{std::string(given->value), is_fixed ? values[0].name : given->name, is_fixed};
}

std::vector<Given> given_keys(const config::KeySpec& way, const config::RelaySpec& relay, const AgentSetup& setup) {
  if (!way.helper.empty()) return setup.setting(way.helper);
  std::vector<Given> values =
      way.file.empty() ? values_at(relay.key_setting, setup) : values_at({{way.file, way.setting}}, setup);
  if (!way.variable.empty()) std::ranges::move(setup.variable(way.variable), std::back_inserter(values));
  // A project's dotenv file is as likely to hold its own program's key, and a stored one may be from a login inside.
  std::erase_if(values, [&](const Given& given) {
    return given.file != nullptr && !given.file->is_untouched && (given.file->is_dotenv || !way.file.empty());
  });
  return values;
}

ChosenKey key_among(const std::vector<Given>& values, const config::KeySpec& way, const AgentSetup& setup,
                    Provider& provider) {
  const Given& first = values[0];
  if (is_in_projects_table(first) || (!way.helper.empty() && !first.file->is_untouched)) {
    throw sys::Error(sys::format(
        "cannot use {}, since a sandboxed command could have written it; remove it there, and export the key as {}",
        first.name, way.variable.empty() ? way.key_env : way.variable));
  }
  const Given given = setup.believed(values, way.variable).value_or(first);
  return {way.helper.empty() ? secret_at(given) : helper_secret(given, setup, provider), given.name, way};
}

void choose_keys(const config::RelaySpec& relay, const AgentSetup& setup, Provider& provider) {
  std::vector<config::KeySpec> ways = relay.keys;
  if (!relay.secret_variable.empty()) ways.push_back({.variable = relay.secret_variable, .yields = true});
  for (auto& way : ways) {
    if (way.header.empty()) way.header = relay.header;
    if (way.key_env.empty()) way.key_env = relay.key_env;
    const auto values = given_keys(way, relay, setup);
    note_edits(values, provider.edits);
    const auto has_its_header = [&](const ChosenKey& key) { return key.way.header == way.header; };
    const bool has_room =
        provider.keys.empty() || (way.is_sent_beside && std::ranges::none_of(provider.keys, has_its_header));
    if (!values.empty() && has_room) provider.keys.push_back(key_among(values, way, setup, provider));
  }
}

void choose_headers(const config::RelaySpec& relay, const AgentSetup& setup, Provider& provider) {
  const auto values = relay.headers_env.empty() ? std::vector<Given>{} : setup.variable(relay.headers_env);
  note_edits(values, provider.edits);
  const auto given = setup.believed(values, relay.headers_env);
  if (!given) return;
  for (const auto& [name, value] : settings::split_headers(given->value, relay.headers_separator)) {
    plan::Secret source = secret_at(*given);
    source.header = name;
    source.separator = relay.headers_separator;
    provider.headers.push_back(extra_header(name, value, std::move(source)));
  }
}

}  // namespace

std::optional<ChosenUrl> chosen_url(const config::RelaySpec& relay, const AgentSetup& setup) {
  return url_among(given_urls(relay, setup, true), relay, setup);
}

Provider choose_provider(const config::RelaySpec& relay, const AgentSetup& setup) {
  Provider provider;
  choose_keys(relay, setup, provider);
  choose_headers(relay, setup, provider);
  const auto urls = given_urls(relay, setup, provider.keys.empty() || !provider.keys[0].way.ignores_url_env);
  provider.url = url_among(urls, relay, setup);
  note_edits(urls, provider.url_edits);
  return provider;
}

bool is_in_projects_table(const Given& given) {
  return given.file != nullptr && given.file->owner == SettingsFile::Owner::project && !given.file->is_dotenv;
}

void note_edits(const std::vector<Given>& values, std::vector<SettingEdit>& edits) {
  for (const auto& given : values) {
    if (given.file != nullptr) edits.push_back({given.file->spelled, given.keys, std::nullopt});
  }
}

plan::Secret helper_secret(const Given& given, const AgentSetup& setup, Provider& provider) {
  plan::Secret secret = secret_at(given);
  secret.command = {"/bin/sh", "-c"};
  secret.script = given.value;
  secret.search_path = sys::join(setup.site.trusted_search_path(), ":");
  for (const auto& words : settings::commands_in(given.value, setup.site.caller.home))
    trust_command(words, given.name, setup, provider);
  return secret;
}

plan::Secret secret_at(const Given& given) {
  if (given.file == nullptr) return {.variable = given.name};
  return {.file = given.file->source.path, .setting = given.keys, .file_name = given.file->spelled};
}

plan::Relay::Extra extra_header(const std::string& name, std::string_view value, plan::Secret source) {
  using enum plan::Relay::Extra::Kind;
  // A team's name must not be taken out of the model's answers.
  const bool is_plain = settings::harmless_option(name, value) == value;
  return {name, "{secret}", std::move(source), is_plain ? plain : secret};
}

void trust_command(const Strings& words, const std::string& source, const AgentSetup& setup, Provider& provider) {
  const Site& site = setup.site;
  for (const auto& word : words) {
    const Resolved file = word.starts_with('/') ? site.files.resolve(word) : Resolved{};
    if (!word.starts_with('/') || file.is_directory()) continue;
    if (!site.is_untouched(file)) {
      throw sys::Error(sys::format(
          "cannot run {} outside, since a sandboxed command could have written {}; move that to where none could",
          source, site.caller.shown(word)));
    }
    if (file.is_file()) provider.trusted.push_back({.path = file.path, .origin = setup.origin});
  }
}

}  // namespace hutch::planner
