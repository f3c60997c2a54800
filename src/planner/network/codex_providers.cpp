#include "planner/network/codex_providers.h"

#include "planner/files/imports.h"
#include "settings/provider_settings.h"
#include "sys/error.h"

namespace hutch::planner {
namespace {

constexpr std::string_view codex_folder = "~/.codex";
constexpr std::string_view codex_profile_ending = ".config.toml";

// Its settings, and after them the profiles that can be laid over those.
std::vector<const SettingsFile*> codex_files(const AgentSetup& setup) {
  std::vector<const SettingsFile*> files = setup.files();
  const std::string folder = place_of(std::string(codex_folder), setup.origin, setup.site).value_or("");
  for (const auto& entry : setup.site.files.list(original_of(folder, setup.policy, setup.site))) {
    if (!entry.name.ends_with(codex_profile_ending)) continue;
    if (const auto* file = setup.file(sys::join_path(codex_folder, entry.name))) files.push_back(file);
  }
  return files;
}

// One provider's table as one file has it, over what the settings say of it.
class ProviderTable {
 public:
  ProviderTable(const std::string& id, const SettingsFile& file, const config::RelaySpec& usual,
                const AgentSetup& setup)
      : file_(file), setup_(setup), layers_(setup.files()) {
    layers_.insert(layers_.begin(), &file);
    result_.id = id;
    result_.relay = {.name = sys::format("{}-{}", usual.name, id),
                     .routes = usual.routes,
                     .header = usual.header,
                     .optional = true,
                     .keeps_own_credentials = true,
                     .keys = usual.keys};
    const auto selected = setup.setting("model_provider");
    result_.is_default = !selected.empty() && selected[0].value == id && !file.spelled.ends_with(codex_profile_ending);
  }

  // Nothing if it has no URL, as Bedrock's has not.
  std::optional<CodexProvider> read(const Provider& usual) && {
    const auto url = find({"base_url"});
    if (!url) return std::nullopt;
    aim_at(*url);
    if (const auto variable = find({"env_key"})) result_.variable = variable->value;
    try {
      for (const auto* layer : layers_) {
        if (!layer->is_untouched)
          throw sys::Error("a sandboxed command could have written " + setup_.site.caller.shown(layer->source.path));
      }
      read_key(usual);
      read_headers();
    } catch (const sys::Error& error) {
      result_.obstacle = error.what();
    }
    return std::move(result_);
  }

  // For a profile's `openai_base_url`.
  CodexProvider like_usual(const Given& url, const Provider& usual) && {
    aim_at(url);
    result_.provider.url_edits.push_back({file_.spelled, url.keys, std::nullopt});
    edit("name", "OpenAI");
    take_keys(usual.keys);
    if (!file_.is_untouched) result_.obstacle = "a sandboxed command could have written " + url.name;
    return std::move(result_);
  }

 private:
  [[nodiscard]] Strings path_of(Strings keys) const {
    keys.insert(keys.begin(), {"model_providers", result_.id});
    return keys;
  }

  [[nodiscard]] std::optional<Given> find(const Strings& keys) const {
    for (const auto* layer : layers_) {
      if (auto given = setup_.setting(layer, path_of(keys))) return given;
    }
    return std::nullopt;
  }

  void edit(const std::string& key, std::optional<std::string> value = std::nullopt) {
    result_.provider.edits.push_back({file_.spelled, path_of({key}), std::move(value)});
  }

  void aim_at(const Given& url) {
    result_.provider.url = ChosenUrl{std::string(url.value), url.name};
    result_.provider.url_edits.push_back({file_.spelled, path_of({"base_url"}), std::nullopt});
  }

  void take_keys(std::vector<ChosenKey> keys) {
    const std::string variable = result_.variable.empty() ? "HUTCH_PROVIDER_KEY" : result_.variable;
    for (auto& key : keys) key.way = {.header = result_.relay.header, .key_env = variable};
    result_.provider.keys = std::move(keys);
    edit("env_key", variable);
    for (const char* key : {"experimental_bearer_token", "auth", "requires_openai_auth"}) edit(key);
  }

  void read_key(const Provider& usual) {
    const auto needs_login = find({"requires_openai_auth"});
    if (!result_.variable.empty()) {
      if (!setup_.site.caller.environment.get(result_.variable))
        throw sys::Error(result_.variable + " is not set; export it");
      take_keys({{.secret = secret_at({.name = result_.variable}), .source = result_.variable}});
    } else if (const auto token = find({"experimental_bearer_token"})) {
      take_keys({{.secret = secret_at(*token), .source = token->name}});
    } else if (const auto program = find({"auth", "command"})) {
      take_keys({{.secret = command_of(*program), .source = program->name}});
    } else if (needs_login && needs_login->value == "true") {
      if (usual.keys.empty()) throw sys::Error("it takes your OpenAI key, and CODEX_API_KEY is not set; export it");
      take_keys(usual.keys);
    }
  }

  plan::Secret command_of(const Given& program) {
    Strings words{std::string(program.value)};
    for (const auto& word : settings::as_list(settings::setting_at(program.file->document, path_of({"auth", "args"}))))
      words.push_back(settings::as_text(word));
    trust_command(words, program.name, setup_, result_.provider);
    plan::Secret secret = secret_at(program);
    secret.command = {"/bin/sh", "-c"};
    secret.script = sys::shell_words(words);
    secret.search_path = sys::join(setup_.site.trusted_search_path(), ":");
    return secret;
  }

  void read_headers() {
    for (const std::string table : {"http_headers", "env_http_headers"}) {
      edit(table);
      std::map<std::string, Given> headers;
      for (const auto* layer : layers_) {
        const auto* members = settings::setting_at(layer->document, path_of({table})).if_object();
        for (const auto& member : members != nullptr ? *members : boost::json::object()) {
          if (const auto given = find({table, member.key()})) headers.emplace(member.key(), *given);
        }
      }
      for (const auto& [name, given] : headers) add_header(name, given, table == "env_http_headers");
    }
  }

  void add_header(const std::string& name, Given given, bool names_variable) {
    if (names_variable) {
      const std::string variable(given.value);
      given = {.value = setup_.site.caller.environment.get(variable).value_or(""), .name = variable};
    }
    if (!given.value.empty()) result_.provider.headers.push_back(extra_header(name, given.value, secret_at(given)));
  }

  const SettingsFile& file_;
  const AgentSetup& setup_;
  std::vector<const SettingsFile*> layers_;
  CodexProvider result_;
};

}  // namespace

std::vector<CodexProvider> find_codex_providers(const config::RelaySpec& usual, const Provider& chosen,
                                                const AgentSetup& setup) {
  std::vector<CodexProvider> providers;
  for (const auto* file : codex_files(setup)) {
    if (const auto* tables = settings::setting_at(file->document, {"model_providers"}).if_object()) {
      for (const auto& table : *tables) {
        if (auto found = ProviderTable(table.key(), *file, usual, setup).read(chosen))
          providers.push_back(std::move(*found));
      }
    }
    const auto url = setup.setting(file, {"openai_base_url"});
    if (url && file->spelled.ends_with(codex_profile_ending) && !chosen.keys.empty())
      providers.push_back(ProviderTable("hutch", *file, usual, setup).like_usual(*url, chosen));
  }
  return providers;
}

std::vector<SettingEdit> keep_codex_choices(const AgentSetup& setup) {
  std::vector<SettingEdit> edits;
  const Strings keys{"model_provider"};
  // The defaults are in the user's file, which beats the system's.
  const auto own = place_of(sys::join_path(codex_folder, "config.toml"), setup.origin, setup.site);
  if (const auto chosen = setup.setting(keys[0]); own && !chosen.empty() && chosen[0].value != "openai")
    edits.push_back({*own, keys, std::string(chosen[0].value)});
  for (const auto* file : codex_files(setup)) {
    const auto chosen = setup.setting(file, keys);
    if (chosen && chosen->value == "openai") edits.push_back({file->spelled, keys, "hutch"});
  }
  return edits;
}

}  // namespace hutch::planner
