#pragma once

#include <list>

#include "planner/site.h"
#include "settings/document.h"

namespace hutch::planner {

struct SettingsFile {
  enum class Owner : uint8_t { project, user, system };

  std::string spelled;  // As it is inside.
  Resolved source;
  Owner owner = Owner::user;
  bool is_dotenv = false;
  bool is_untouched = true;
  settings::Document document;
};

// A value that the user has given, and where.
struct Given {
  std::string_view value;
  std::string name;                    // As the user knows it.
  const SettingsFile* file = nullptr;  // Null for the environment.
  Strings keys;
};

// How a file of settings must differ inside.
struct SettingEdit {
  std::string file;
  Strings keys;
  std::optional<std::string> value;  // Nothing removes it.
};

// The settings and variables of one profile's agent, as that agent would find them on the host.
class AgentSetup {
 public:
  AgentSetup(Origin asker, const Policy& asked, const Site& host);
  AgentSetup(const AgentSetup&) = delete;
  AgentSetup& operator=(const AgentSetup&) = delete;

  // Those of `setup.files` that exist, strongest first.
  [[nodiscard]] const std::vector<const SettingsFile*>& files() const { return files_; }
  // Any file that the profile names. Null if it is not there.
  [[nodiscard]] const SettingsFile* file(const std::string& name) const;

  // These give every value, strongest first. `path` is spelled a/b. The `env` table of a file beats the environment,
  // which beats a dotenv file.
  [[nodiscard]] std::vector<Given> variable(const std::string& name) const;
  [[nodiscard]] std::vector<Given> setting(const std::string& path) const;
  [[nodiscard]] std::optional<Given> setting(const SettingsFile* file, const Strings& keys) const;

  // The strongest of them, or the caller's `variable` if it only repeats that. Throws if a command could have written
  // it.
  [[nodiscard]] std::optional<Given> believed(const std::vector<Given>& values, const std::string& variable) const;

  // Of a list of NAME or NAME=VALUE, the first name that is set decides. Returns what holds, in words. A command may
  // have written it, so it must only ever lead to less.
  [[nodiscard]] std::optional<std::string> holding(const Strings& conditions) const;

  // For conditions that hold and lead to more. Throws unless the user's own environment or files say so too.
  void check_own_choice(const Strings& conditions) const;
  // The first of these variables or settings that is set. Throws unless its value is the user's own.
  [[nodiscard]] std::optional<Given> first_believed(const Strings& names) const;

  // The values of a variable, or of a setting. That of `--env NAME=VALUE` is among them.
  [[nodiscard]] std::vector<Given> values_of(const std::string& name) const;
  // Those that match, of the variables in the environment and in the files.
  [[nodiscard]] Strings variable_names(const std::string& pattern) const;
  // True if the profile passes that variable.
  [[nodiscard]] bool passes(const std::string& name) const;

  // What the user's dotenv files hold of the variables that the profile passes.
  [[nodiscard]] std::vector<plan::Variable> dotenv_variables() const;

  const Origin origin;
  const Policy& policy;
  const Site& site;
  const config::SetupSpec* spec = nullptr;

 private:
  const SettingsFile* load(const std::string& spelled, SettingsFile::Owner owner) const;
  [[nodiscard]] std::vector<Given> values_on_host(const std::string& name) const;

  mutable std::list<SettingsFile> loaded_;
  std::vector<const SettingsFile*> files_;
};

// As against a setting's.
bool is_variable_name(std::string_view name);

// A path that a profile names.
std::optional<std::string> place_of(const std::string& file, const Origin& origin, const Site& site);

// Makes those of the edits that are for the file `spelled`, whose content is `text`.
void apply_edits(std::string& text, const std::string& spelled, const std::vector<SettingEdit>& edits);

}  // namespace hutch::planner
