#include "settings/secret_files.h"

#include <algorithm>

#include "settings/shapes.h"

namespace hutch::settings {
namespace {

bool has_ending(std::string_view name, std::initializer_list<std::string_view> endings) {
  return std::ranges::any_of(endings, [&](std::string_view ending) { return name.ends_with(ending); });
}

bool is_template(std::string_view name) {
  return std::ranges::any_of(words_of(name), [](const std::string& word) {
    return sys::is_one_of(word, {"example", "examples", "sample", "template", "tmpl", "tpl", "dist", "schema"});
  });
}

bool is_source(std::string_view name) {
  return has_ending(name, {".md", ".js", ".mjs", ".cjs", ".ts", ".py", ".pub", ".go", ".rs", ".rb", ".map"});
}

bool is_dotenv_name(std::string_view name) {
  return name.ends_with(".env") || name.starts_with(".dev.vars") ||
         sys::is_one_of(name, {".flaskenv", ".secrets", "env.local", "env.production", "env.development"}) ||
         (name.starts_with(".env") && name.find_first_of(".-_ ", 4) == 4);
}

// What editors and people call a copy.
std::string_view without_backup_marks(std::string_view name) {
  if (name.size() > 2 && name.starts_with('#') && name.ends_with('#')) return name.substr(1, name.size() - 2);
  for (const std::string_view ending : {"~", ".bak", ".old", ".orig", ".save"}) {
    if (name.size() > ending.size() && name.ends_with(ending)) return name.substr(0, name.size() - ending.size());
  }
  return name;
}

// What the consoles of Google, Firebase and their kin offer for download.
bool is_cloud_key(std::string_view name) {
  if (!name.ends_with(".json")) return false;
  std::string joined = sys::lowercase(name);
  std::erase_if(joined, [](char c) { return c == '-' || c == '_'; });
  return holds(joined, "serviceaccount") || holds(joined, "adminsdk") || joined.starts_with("clientsecret") ||
         has_ending(joined, {"credentials.json", "oauth.keys.json", "sakey.json", "gcpkey.json"});
}

std::optional<Format> format_by_name(std::string_view folder, std::string_view name) {
  if (name.starts_with(".envrc")) return Format::environment_script;
  // Cookiecutter's Django has .envs/.production/.postgres.
  if (is_dotenv_name(name) ||
      (sys::is_one_of(folder, {".local", ".production"}) && sys::is_one_of(name, {".django", ".postgres"})))
    return Format::dotenv;
  if (name.ends_with(".tfvars")) return Format::terraform_variables;
  // As Compose takes them, one in each file.
  if (sys::is_one_of(folder, {"secrets", ".secrets"}) && (name.ends_with(".txt") || !holds(name, ".")) &&
      name != "Makefile" && name != "Dockerfile")
    return Format::opaque;
  if (name.starts_with("id_") || has_ending(name, {".pem", ".p8"})) return Format::certificates;
  if (has_ending(name, {".key", ".p12", ".pfx", ".tfstate", ".tfstate.backup", ".kubeconfig"}) ||
      sys::is_one_of(name, {".netrc", ".git-credentials", ".pgpass", ".vault-token", ".vault_pass", "kubeconfig"}))
    return Format::opaque;
  if (sys::is_one_of(name, {"secrets.yml", "secrets.yaml", ".secrets.yml", ".secrets.yaml", "credentials.yml",
                            "credentials.yaml", "secrets.toml", ".secrets.toml", "credentials.toml"}) ||
      (name == "credentials" && folder.starts_with('.')))
    return Format::secret_lines;
  if (sys::is_one_of(name, {"auth.json", "secrets.json", "token.json", "local.settings.json"}) || is_cloud_key(name) ||
      has_ending(name, {".tfvars.json", ".env.json"}) || (folder == ".docker" && name == "config.json"))
    return Format::secret_json;
  const bool is_agents =
      sys::is_one_of(folder, {".claude", ".codex", ".gemini", ".qwen", ".cursor", ".vscode", ".zed"});
  if (is_agents
          ? sys::is_one_of(name, {"settings.json", "settings.local.json", "mcp.json", "config.toml", "launch.json"})
          : sys::is_one_of(name, {".mcp.json", "opencode.json", "opencode.jsonc", "mise.local.toml", ".mise.local.toml",
                                  "bunfig.toml", "uv.toml", "appsettings.Development.json"}))
    return format_of(name);
  if (sys::is_one_of(name, {"local.properties", "key.properties", "keystore.properties", "secrets.properties",
                            "sentry.properties", ".sentryclirc", "database.yml", "docker-compose.override.yml",
                            "compose.override.yaml", ".aider.conf.yml"}))
    return Format::lines;
  return is_registry_settings(folder, name) ? std::optional(Format::registry) : std::nullopt;
}

}  // namespace

bool is_credential_store(std::string_view name) {
  const std::string lower = sys::lowercase(name);
  if (has_ending(lower, {".example", ".sample", ".template", ".dist"}) || is_source(lower)) return false;
  const std::string_view stem = std::string_view(lower).substr(0, lower.find('.', 1));
  return has_ending(lower, {".key", ".p12", ".pfx", ".keystore", "tokens.json"}) || is_cloud_key(lower) ||
         sys::is_one_of(stem, {".env", "credentials", ".credentials", "secrets", ".secrets", "oauth_creds", "id_rsa",
                               "id_ecdsa", "id_ed25519"}) ||
         sys::is_one_of(lower, {".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker", ".password-store", "keyrings",
                                "gcloud", ".netrc", ".git-credentials", ".pgpass", ".pypirc", "auth.json",
                                "mcp-auth.json", "token", "token.json", "google_accounts.json", "hosts.yml"});
}

bool is_in_credential_store(std::string_view path) {
  return std::ranges::any_of(sys::split(path, '/'), [](const std::string& name) {
    const std::string lower = sys::lowercase(name);
    return is_credential_store(name) || has_ending(lower, {"_history", ".pem", "token"}) || holds(lower, "secret") ||
           holds(lower, "password") || holds(lower, "credential") ||
           sys::is_one_of(lower, {".npmrc", ".yarnrc.yml", ".my.cnf", ".s3cfg", ".boto", ".claude.json", "gh", "rclone",
                                  ".terraform.d", ".mozilla", "google-chrome", "chromium", ".pki", ".xauthority"});
  });
}

std::optional<Format> secret_format_of(std::string_view folder, std::string_view name) {
  name = without_backup_marks(name);
  // Every file of a project comes by here, and few get further.
  const size_t dot = name.rfind('.');
  if (!name.starts_with('.') && !name.starts_with("env.") && !folder.ends_with("secrets") &&
      dot != std::string_view::npos &&
      !sys::is_one_of(name.substr(dot + 1), {"json", "jsonc", "toml", "yml", "yaml", "env", "key", "pem", "p8", "p12",
                                             "pfx", "properties", "conf", "tfvars", "tfstate", "backup", "kubeconfig"}))
    return std::nullopt;
  const auto format = format_by_name(folder, name);
  return format && !is_template(name) && !is_source(name) ? format : std::nullopt;
}

}  // namespace hutch::settings
