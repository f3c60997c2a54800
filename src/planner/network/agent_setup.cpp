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

bool meets(const std::string& name, std::string_view value, const Strings& conditions) {
  if (sys::contains(conditions, name)) return !sys::is_one_of(sys::lowercase(value), {"", "0", "false", "no", "off"});
  return sys::contains(conditions, sys::format("{}={}", name, value));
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

std::vector<Given> AgentSetup::values_on_host(const std::string& name) const {
  return is_variable_name(name) ? variable(name) : setting(name);
}

std::vector<Given> AgentSetup::values_of(const std::string& name) const {
  std::vector<Given> values = values_on_host(name);
  const auto is_in_table = [](const Given& given) { return given.file != nullptr && !given.file->is_dotenv; };
  const auto set = std::ranges::find(policy.process.set, name, [](const auto& one) { return one.value.first; });
  if (set != policy.process.set.end())
    values.insert(std::ranges::find_if_not(values, is_in_table), Given{.value = set->value.second, .name = name});
  return values;
}

std::optional<std::string> AgentSetup::holding(const Strings& conditions) const {
  for (const auto& condition : conditions) {
    const std::string name = condition.substr(0, condition.find('='));
    const auto values = values_of(name);
    if (values.empty()) continue;
    return meets(name, values[0].value, conditions) ? std::optional(values[0].name) : std::nullopt;
  }
  return std::nullopt;
}

void AgentSetup::check_own_choice(const Strings& conditions) const {
  std::string fix = "put it into your own settings";
  for (const auto& condition : conditions) {
    const std::string name = condition.substr(0, condition.find('='));
    const auto values = values_on_host(name);
    const auto own =
        std::ranges::find_if(values, [](const Given& one) { return one.file == nullptr || one.file->is_untouched; });
    if (own != values.end() && meets(name, own->value, conditions)) return;
    if (is_variable_name(name)) fix = "export " + (name == condition ? name + "=1" : condition);
  }
  throw sys::Error(
      sys::format("cannot use {}, since neither your environment nor your own settings say so; if it is yours, {}",
                  holding(conditions).value_or(""), fix));
}

std::optional<Given> AgentSetup::first_believed(const Strings& names) const {
  for (const auto& name : names) {
    auto given = believed(values_on_host(name), name);
    const auto inside = values_of(name);
    // A runner's client can set variables too.
    if (!inside.empty() && (!given || given->value != inside[0].value)) {
      throw sys::Error(
          sys::format("cannot use {0}, since it is set only inside; if it is yours, export {0} with that value", name));
    }
    if (given) return given;
  }
  return std::nullopt;
}

Strings AgentSetup::variable_names(const std::string& pattern) const {
  Strings names;
  const auto add = [&](const std::string& name) {
    if (sys::matches_glob(pattern, name) && !sys::contains(names, name)) names.push_back(name);
  };
  for (const auto& entry : site.caller.environment.matching(pattern)) add(entry.first);
  for (const auto& set : policy.process.set) add(set.value.first);
  for (const auto* file : files_) {
    const auto* table = (file->is_dotenv ? file->document : settings::setting_at(file->document, {"env"})).if_object();
    if (table == nullptr) continue;
    for (const auto& entry : *table) add(entry.key());
  }
  return names;
}

bool AgentSetup::passes(const std::string& name) const {
  return std::ranges::any_of(policy.process.passed, [&](const auto& one) {
    return one.origin == origin && sys::matches_glob(one.value, name);
  });
}

std::vector<plan::Variable> AgentSetup::dotenv_variables() const {
  std::vector<plan::Variable> variables;
  for (const auto* file : files_) {
    if (!file->is_dotenv || !file->is_untouched) continue;
    for (const auto& entry : file->document.as_object()) {
      const std::string name(entry.key());
      if (passes(name) && !site.caller.environment.get(name) &&
          std::ranges::count(variables, name, &plan::Variable::name) == 0)
        variables.push_back({name, settings::as_text(entry.value()), true, origin});
    }
  }
  return variables;
}

bool is_variable_name(std::string_view name) {
  return std::ranges::none_of(name, [](char c) { return c >= 'a' && c <= 'z'; });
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
