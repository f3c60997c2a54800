#include "planner/network/agent_setup.h"

#include <algorithm>

#include "planner/files/imports.h"
#include "settings/guarded_io.h"
#include "settings/provider_settings.h"
#include "sys/error.h"
#include "sys/glob.h"

namespace hutch::planner {
namespace {

PathSpec named_path(const std::string& file, const Origin& origin) {
  return PathSpec::parse({.key = config::Key::ro, .value = file, .origin = origin}, file);
}

// False if it had that value already.
bool put_setting(settings::Document& document, const Strings& keys, const std::string& value) {
  settings::Document* place = &document;
  for (const auto& key : keys) place = &(place->is_object() ? place->get_object() : place->emplace_object())[key];
  if (settings::as_text(*place) == value) return false;
  *place = value;
  return true;
}

}  // namespace

AgentSetup::AgentSetup(Origin asker, const Policy& asked, const Site& host)
    : origin(std::move(asker)), policy(asked), site(host) {
  // A profile that extends another of its name comes later.
  for (const auto& setup : policy.network.setups) {
    if (setup.origin == origin) spec = &setup.value;
  }
  for (const auto& name : spec != nullptr ? spec->files : Strings{}) {
    const PathSpec path = named_path(name, origin);
    const Path start = path.anchor == PathSpec::Anchor::project ? site.caller.directory : Path();
    // An agent starts in the caller's folder, and looks there first.
    const bool starts_below = !start.empty() && start != site.project && start.is_within(site.project);
    for (const auto* found :
         {starts_below ? load(start / path.rest, SettingsFile::Owner::project) : nullptr, file(name)}) {
      if (found != nullptr) files_.push_back(found);
    }
  }
}

const SettingsFile* AgentSetup::file(const std::string& name) const {
  using enum SettingsFile::Owner;
  const PathSpec path = named_path(name, origin);
  const auto spelled = site.locate(path);
  if (!spelled) return nullptr;
  return load(*spelled, path.anchor == PathSpec::Anchor::project ? project
                        : path.anchor == PathSpec::Anchor::root  ? system
                                                                 : user);
}

const SettingsFile* AgentSetup::load(const std::string& spelled, SettingsFile::Owner owner) const {
  if (owner == SettingsFile::Owner::project && policy.files.project_mode.value == plan::ProjectMode::none)
    return nullptr;
  if (const auto known = std::ranges::find(loaded_, spelled, &SettingsFile::spelled); known != loaded_.end())
    return &*known;
  const Resolved source = site.files.resolve(original_of(spelled, policy, site));
  if (!source.is_file()) return nullptr;
  SettingsFile& file = loaded_.emplace_back();
  file.spelled = spelled;
  file.source = source;
  file.owner = owner;
  file.is_dotenv = settings::format_of(spelled) == settings::Format::dotenv;
  file.is_untouched = site.is_untouched(source);
  const std::string text =
      site.files.read(source.path, file.is_dotenv ? settings::max_asked_bytes : settings::max_settings_bytes)
          .value_or("");
  // The project's other settings are held, so the user has read what a command wrote there.
  if (!file.is_dotenv || file.is_untouched) {
    file.document = settings::parse_settings(text, spelled);
    return &file;
  }
  boost::json::object& variables = file.document.emplace_object();
  for (const auto& [name, value] : site.readings->readers.ask(ipc::ParseDotenv{text}).settings) variables[name] = value;
  return &file;
}

std::optional<Given> AgentSetup::setting(const SettingsFile* file, const Strings& keys) const {
  if (file == nullptr) return std::nullopt;
  const settings::Document& found = settings::setting_at(file->document, keys);
  std::string_view value;
  if (found.is_string()) value = found.get_string();
  if (found.is_bool()) value = found.get_bool() ? "true" : "false";
  if (found.is_int64()) value = found.get_int64() != 0 ? "1" : "0";
  if (value.empty()) return std::nullopt;
  return Given{value, sys::format("{} in {}", sys::join(keys, "."), site.caller.shown(file->source.path)), file, keys};
}

std::vector<Given> AgentSetup::setting(const std::string& path) const {
  std::vector<Given> values;
  for (const auto* file : files_) {
    if (auto found = setting(file, sys::split(path, '/'))) values.push_back(std::move(*found));
  }
  return values;
}

std::vector<Given> AgentSetup::variable(const std::string& name) const {
  std::vector<Given> values = setting("env/" + name);
  std::erase_if(values, [](const Given& given) { return given.value.starts_with('$'); });
  if (const auto value = site.caller.environment.get(name)) values.push_back({.value = *value, .name = name});
  for (const auto* file : files_) {
    if (auto found = file->is_dotenv ? setting(file, {name}) : std::nullopt) values.push_back(std::move(*found));
  }
  return values;
}

std::optional<Given> AgentSetup::believed(const std::vector<Given>& values, const std::string& variable) const {
  if (values.empty()) return std::nullopt;
  const Given& given = values[0];
  if (const auto own = site.caller.environment.get(variable); own == given.value)
    return Given{.value = given.value, .name = variable};
  if (given.file != nullptr && !given.file->is_untouched) {
    throw sys::Error(sys::format(
        "cannot use {}, since a sandboxed command could have written it; if it is yours, export {} with that value",
        given.name, variable));
  }
  return given;
}

std::optional<Given> AgentSetup::in_effect(const std::string& name) const {
  const bool is_variable = std::ranges::none_of(name, [](char c) { return c >= 'a' && c <= 'z'; });
  const auto values = is_variable ? variable(name) : setting(name);
  const bool is_in_table = !values.empty() && values[0].file != nullptr && !values[0].file->is_dotenv;
  for (const auto& [set, asker] : policy.process.set) {
    if (set.first == name && !is_in_table) return Given{.value = set.second, .name = name};
  }
  return values.empty() ? std::nullopt : std::optional(values[0]);
}

std::optional<std::string> AgentSetup::holding(const Strings& conditions) const {
  for (const auto& condition : conditions) {
    const std::string name = condition.substr(0, condition.find('='));
    const auto given = in_effect(name);
    if (!given) continue;
    const bool is_on = !sys::is_one_of(sys::lowercase(given->value), {"", "0", "false", "no", "off"});
    const bool holds = name == condition ? is_on : sys::contains(conditions, sys::format("{}={}", name, given->value));
    return holds ? std::optional(given->name) : std::nullopt;
  }
  return std::nullopt;
}

std::vector<plan::Variable> AgentSetup::dotenv_variables() const {
  std::vector<plan::Variable> variables;
  for (const auto* file : files_) {
    if (!file->is_dotenv || !file->is_untouched) continue;
    for (const auto& entry : file->document.as_object()) {
      const std::string name(entry.key());
      const auto passes_it = [&](const auto& one) {
        return one.origin == origin && sys::matches_glob(one.value, name);
      };
      if (std::ranges::any_of(policy.process.passed, passes_it) && !site.caller.environment.get(name) &&
          std::ranges::count(variables, name, &plan::Variable::name) == 0)
        variables.push_back({name, settings::as_text(entry.value()), true, origin});
    }
  }
  return variables;
}

std::optional<std::string> place_of(const std::string& file, const Origin& origin, const Site& site) {
  return site.locate(named_path(file, origin));
}

void apply_edits(std::string& text, const std::string& spelled, const std::vector<SettingEdit>& edits) {
  const settings::Format format = settings::format_of(spelled);
  if (!is_structured(format) || std::ranges::count(edits, spelled, &SettingEdit::file) == 0) return;
  auto document = settings::parse_document(text, format);
  if (!document) return;
  bool has_changed = false;
  for (const auto& [file, keys, value] : edits) {
    if (file == spelled)
      has_changed |= value ? put_setting(*document, keys, *value) : settings::erase_at(*document, keys);
  }
  if (has_changed) text = document_text(*document, format);
}

}  // namespace hutch::planner
