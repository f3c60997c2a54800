#include "planner/network/provider.h"

#include "planner/files/imports.h"
#include "settings/guarded_io.h"
#include "sys/error.h"

namespace hutch::planner {
namespace {

struct FoundSetting {
  Path file;
  Strings keys;
  std::string value;
  std::string name;
};

// Nothing if it only repeats the caller's `variable`.
std::optional<FoundSetting> find_setting(const std::map<std::string, std::string>& places, const std::string& variable,
                                         const Origin& origin, const Policy& policy, const Site& site) {
  for (const auto& [file, key] : places) {
    const auto spelled = place_of(file, origin, site);
    const Resolved source = spelled ? site.files.resolve(original_of(*spelled, policy, site)) : Resolved{};
    if (!source.is_file()) continue;
    const Strings keys = sys::split(key, '/');
    const std::string text = site.files.read(source.path, settings::max_settings_bytes).value_or("");
    const std::string value = settings::setting_in(text, source.path, keys);
    if (value.empty() || value.starts_with('$') || site.caller.environment.get(variable) == value) continue;
    const std::string name = sys::format("{} in {}", sys::join(keys, "."), site.caller.shown(source.path));
    if (!site.is_untouched(source)) {
      throw sys::Error(sys::format(
          "cannot use {}, since a sandboxed command could have written it; if it is yours, export {} with that value",
          name, variable));
    }
    return FoundSetting{source.path, keys, value, name};
  }
  return std::nullopt;
}

}  // namespace

std::optional<ChosenUrl> chosen_url(const AskedRelay& relay, const Policy& policy, const Site& site) {
  const auto& [spec, origin] = relay;
  if (!spec.follows_url_env) return std::nullopt;
  if (const auto found = find_setting(spec.url_setting, spec.url_env, origin, policy, site))
    return ChosenUrl{found->value, found->name};
  const auto url = site.caller.environment.get(spec.url_env);
  return url ? std::optional(ChosenUrl{std::string(*url), spec.url_env}) : std::nullopt;
}

std::optional<plan::Secret> chosen_key(const AskedRelay& relay, const Policy& policy, const Site& site) {
  const auto& [spec, origin] = relay;
  if (spec.secret_variable.empty()) return std::nullopt;
  if (const auto found = find_setting(spec.key_setting, spec.secret_variable, origin, policy, site))
    return plan::Secret{.file = found->file, .setting = found->keys};
  if (!site.caller.environment.get(spec.secret_variable)) return std::nullopt;
  return plan::Secret{.variable = spec.secret_variable};
}

std::optional<std::string> place_of(const std::string& file, const Origin& origin, const Site& site) {
  return site.locate(PathSpec::parse({.key = config::Key::ro, .value = file, .origin = origin}, file));
}

void erase_relayed_settings(std::string& text, settings::Format format, const std::string& spelled,
                            const AskedRelay& relay, const Site& site) {
  for (const auto* places : {&relay.value.url_setting, &relay.value.key_setting}) {
    for (const auto& [file, key] : *places) {
      if (place_of(file, relay.origin, site) != spelled) continue;
      auto document = settings::parse_document(text, format);
      if (document && settings::erase_at(*document, sys::split(key, '/'))) text = document_text(*document, format);
    }
  }
}

}  // namespace hutch::planner
