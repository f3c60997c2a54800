#include "planner/programs/pnpm.h"

#include <algorithm>
#include <array>

#include "planner/files/grants.h"
#include "settings/lines.h"
#include "settings/secrets.h"

namespace hutch::planner {
namespace {

struct PnpmDialect {
  const char* file;
  const char* key;
  const char* sign;
  const char* variable;
  const char* store_in_project;
  bool reads_npmrc;
};

// From pnpm 11 on, and before.
constexpr std::array pnpm_dialects{
    PnpmDialect{"pnpm/config.yaml", "storeDir", ": ", "pnpm_config_store_dir", "node_modules/.pnpm-store", false},
    PnpmDialect{"pnpm/rc", "store-dir", "=", "npm_config_store_dir", ".pnpm-store", true}};

// Empty unless the file is the user's own work.
std::string untouched_text(const Site& site, const Path& path) {
  const Resolved file = site.files.resolve(path);
  return file.exists() && site.is_untouched(file) ? site.files.read(file.path, sys::mebibyte).value_or("") : "";
}

// In the home if hard links can lead there, or else as high on the project's file system as the user can write.
Path usual_pnpm_store(const PnpmDialect& dialect, const Site& site) {
  const config::Environment& environment = site.caller.environment;
  const Path data = environment.path("XDG_DATA_HOME").value_or(site.caller.home / ".local/share");
  const Path own = environment.path("PNPM_HOME").value_or(data / "pnpm");
  Path existing = site.files.resolve(own).path;
  while (!site.files.exists(existing)) existing = existing.parent();
  const uint64_t device = site.files.inspect(site.project).device;
  if (site.files.inspect(existing).device == device) return own / "store";
  Path top = site.project;
  for (Path at = top; site.files.inspect(at).device == device && !at.is_root(); at = at.parent()) {
    if (site.files.check_access(at, W_OK) == 0) top = at;
  }
  return top / (top == site.project ? dialect.store_in_project : ".pnpm-store");
}

std::string pnpm_store(const PnpmDialect& dialect, const std::string& own_settings, const Site& site) {
  std::string store(site.caller.environment.get(dialect.variable).value_or(""));
  if (store.empty() && dialect.reads_npmrc)
    store = settings::value_in_lines(untouched_text(site, site.caller.home / ".npmrc"), dialect.key);
  if (store.empty()) store = settings::value_in_lines(own_settings, dialect.key);
  if (store.empty()) return usual_pnpm_store(dialect, site);
  return store.starts_with("~/") ? site.caller.home.text() + store.substr(1) : store;
}

Steps private_pnpm_store(const std::string& spelled, const Origin& origin, const Policy& policy, const Site& site,
                         const Layout& layout) {
  if (!spelled.starts_with('/')) return {};
  const Resolved store = site.files.resolve(spelled);
  const bool is_granted = layout.shows_host(store.path) && (!store.exists() || !layout.cover(store.path).read_only);
  if (is_granted || site.planted_link(store) != nullptr || site.home.is_within(store.path) ||
      site.project.is_within(store.path))
    return {};
  Steps steps;
  add_links(steps, store.links, origin);
  if (!layout.store_of(store.path)) steps.push_back(state_step(policy, site, store.path, S_IFDIR, origin));
  return steps;
}

}  // namespace

Steps plan_pnpm(const Policy& policy, const Site& site, const Layout& layout, const Imports& imports, Notes& notes) {
  const auto& names = policy.files.program_names;
  const auto asked = std::ranges::find(names, "pnpm", &config::Asked<std::string>::value);
  if (asked == names.end() || policy.is_guest ||
      !(site.files.exists(site.project / "pnpm-lock.yaml") ||
        find_on_path(site.files, site.caller.environment.search_path(), "pnpm")))
    return {};
  Steps steps;
  for (const PnpmDialect& dialect : pnpm_dialects) {
    const Path original = site.caller.config_home / dialect.file;
    const std::string text = untouched_text(site, original);
    const std::string store = pnpm_store(dialect, text, site);
    std::ranges::move(private_pnpm_store(store, asked->origin, policy, site, layout), std::back_inserter(steps));

    const Path inside = site.home / ".config" / dialect.file;
    const auto brings_it = [&](const plan::Import& import) { return inside.is_within(import.target); };
    if (layout.cover(inside).purpose != Purpose::temporary || std::ranges::any_of(imports.imports, brings_it)) continue;
    const auto [content, withheld] =
        settings::without_secrets(settings::without_key(text, dialect.key), settings::Format::registry);
    if (!withheld.empty())
      notes.skipped.push_back({original, "it arrives without the secrets of " + sys::listed(withheld), asked->origin});
    const std::string line = sys::format("{}{}{}\n", dialect.key, dialect.sign, store);
    steps.push_back(generated_step(inside, content.value_or("") + line, asked->origin));
  }
  return steps;
}

}  // namespace hutch::planner
