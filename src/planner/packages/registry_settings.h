#pragma once

#include <map>

#include "config/caller.h"
#include "plan/packages.h"

// What the settings of package managers say about registries and their logins. These are the user's own files, which no
// sandbox could have written.
namespace hutch::planner {

// It holds secrets, so only the broker and processes that soon end make one.
class RegistrySettings {
 public:
  static constexpr size_t max_file_bytes = size_t{1} << 20;
  static constexpr size_t max_registries = 32;

  RegistrySettings(plan::Ecosystem ecosystem, const config::Caller& caller) : caller(caller), ecosystem_(ecosystem) {}

  // Takes the login in the URL too. Anything but a URL of HTTP is left out.
  void add(std::string_view url) { add(url, ecosystem_); }
  void add(std::string_view url, plan::Ecosystem ecosystem);
  // For all below a URL. With only "//" before its host it fits either scheme, and with `any_port` the whole host.
  void add_login(std::string_view url, plan::RegistryLogin login, bool any_port = false);
  // Joins the names, and adds the registries that only a login tells of.
  void finish();

  // With the values of ${NAME} and ${NAME:-DEFAULT}, and with `bare` of $NAME too.
  std::string expanded(std::string_view text, bool bare = false);
  // That of the longest URL that holds the registry, or null.
  [[nodiscard]] const plan::RegistryLogin* login_for(const plan::Registry& registry) const;

  const config::Caller& caller;
  std::string source;  // Of what is being read, for people.
  std::vector<plan::Registry> registries;
  Strings implied;  // URLs that have a login, though only a project's settings may name them as registries.
  std::map<std::string, std::string> urls_by_name;
  std::map<std::string, plan::RegistryLogin> logins_by_name;
  Strings variables;
  Strings authority_files;
  Strings remarks;
  std::string maven_settings;
  bool replaces_default = false;

 private:
  struct Login {
    plan::Registry place;
    bool any_scheme = false;
    bool any_port = false;
    plan::RegistryLogin login;
  };

  plan::Ecosystem ecosystem_;
  std::vector<Login> logins_;
};

// The URLs of HTTP in a line of text.
Strings urls_in(std::string_view text);

// Each of these reads one kind of file.
void read_npmrc(std::string_view text, RegistrySettings& found);
void read_yarnrc(std::string_view text, RegistrySettings& found);
void read_yarnrc_yaml(std::string_view text, RegistrySettings& found);
void read_bunfig(std::string_view text, RegistrySettings& found);
void read_pip_conf(std::string_view text, RegistrySettings& found);
void read_uv_toml(std::string_view text, RegistrySettings& found);
void read_netrc(std::string_view text, RegistrySettings& found);
void read_cargo_toml(std::string_view text, RegistrySettings& found);
void read_go_env(std::string_view text, RegistrySettings& found);
void read_gemrc(std::string_view text, RegistrySettings& found);
void read_bundler_config(std::string_view text, RegistrySettings& found);
void read_maven_settings(std::string_view text, RegistrySettings& found);

// And these one variable.
void take_node_variable(const std::string& name, const std::string& value, RegistrySettings& found);
void take_python_variable(const std::string& name, const std::string& value, RegistrySettings& found);
void take_cargo_variable(const std::string& name, const std::string& value, RegistrySettings& found);
void take_go_variable(const std::string& name, const std::string& value, RegistrySettings& found);
void take_bundler_variable(const std::string& name, const std::string& value, RegistrySettings& found);

}  // namespace hutch::planner
