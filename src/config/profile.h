#pragma once

#include <boost/json/fwd.hpp>
#include <map>
#include <optional>
#include <span>

#include "config/caller.h"
#include "config/options.h"
#include "plan/origin.h"
#include "sys/text.h"

namespace hutch::config {

using plan::Origin;

// One value of one key, as it was written.
struct Setting {
  // As a flag of that key would give it.
  static Setting flag(Key key, std::string value);

  Key key = Key::none;
  std::string value;
  Origin origin;
  std::string entry;   // In a table such as env.set, the entry's name. A list in a table is joined with NULs.
  std::string server;  // If set, it is for that MCP server.

  auto operator<=>(const Setting&) const = default;
  void fields(auto& each) { each(key, value, origin, entry, server); }
};

// One of a relay's `keys`: a place where an agent looks for its credential.
struct KeySpec {
  std::string variable;
  std::string file;  // With `setting`, where the agent's own login stores a key.
  std::string setting;
  std::string helper;  // A setting that holds a line for the shell.
  std::string header;  // These two are the relay's if they are empty.
  std::string key_env;
  bool is_sent_beside = false;  // An earlier one that has another header.
  bool yields = false;          // To the relay's `unless`.
  bool ignores_url_env = false;
  bool is_for_gateways = false;  // It also goes to a cloud's relay under `skip_auth`.

  bool operator==(const KeySpec&) const = default;
  void fields(auto& each) {
    each(variable, file, setting, helper, header, key_env, is_sent_beside, yields, ignores_url_env, is_for_gateways);
  }
};

// The keys of a relay that lends the user's credentials for a cloud.
struct CloudSpec {
  std::string sign;
  std::string service;
  std::string region;
  std::string profile;
  Strings actions;
  Strings when;  // Conditions under which it is an agent's way to its model.
  Strings skip_auth;
  // Variables or settings, of which the first that is set counts.
  Strings region_from;
  Strings profile_from;
  Strings project_from;
  Strings more_regions_from;  // Patterns of variables, which all count.
  // Settings that hold a line for the shell.
  std::string credentials_helper;
  std::string refresh_helper;

  bool operator==(const CloudSpec&) const = default;
  void fields(auto& each) {
    each(sign, service, region, profile, actions, when, skip_auth, region_from, profile_from, project_from,
         more_regions_from, credentials_helper, refresh_helper);
  }
};

// A [relay.NAME] table, as it was written.
struct RelaySpec {
  std::string name;
  std::string upstream;
  bool follows_url_env = false;
  Strings routes;
  std::string header;
  std::string secret_variable;
  std::string secret_file;
  Strings secret_command;
  std::string secret_login;
  bool secret_is_given = false;
  bool is_requested = false;  // By a runner's client.
  bool intercepts = false;
  Strings quiet_routes;
  bool is_github = false;
  Strings login_command;  // With these two, the upstream is where that login gets its tokens.
  std::string login_file;
  std::string url_env;
  std::string key_env;
  std::string ca_file;
  bool optional = false;
  bool keeps_own_credentials = false;
  bool has_codex_providers = false;
  // Files of the agent's settings, each with a key whose value beats the variable's.
  std::map<std::string, std::string> url_setting;
  std::map<std::string, std::string> key_setting;
  std::map<std::string, std::string> unless;  // Files, each with the text that shows a login of its own.
  std::vector<KeySpec> keys;                  // In place of a secret, strongest first.
  std::string headers_env;
  std::string headers_separator;  // Besides the line feed.
  Strings off_when;
  std::map<std::string, std::string> login_refusals;  // Arguments of the login, each with what to do instead.
  std::string parameter;
  CloudSpec cloud;

  bool operator==(const RelaySpec&) const = default;
  void fields(auto& each) {
    each(name, upstream, follows_url_env, routes, header, secret_variable, secret_file, secret_command, secret_login,
         secret_is_given, is_requested, intercepts, quiet_routes, is_github, login_command, login_file, url_env,
         key_env, ca_file, optional, keeps_own_credentials, url_setting, key_setting, unless, keys, headers_env,
         headers_separator, off_when, has_codex_providers, login_refusals, parameter, cloud);
  }
};

// A [[setup.check]] table: something of the user's that works inside only with more than the profile grants.
struct SetupCheck {
  Strings when;   // Each NAME or NAME=VALUE. The first name that is set decides.
  Strings files;  // Or one of these is there, and not hidden.
  Strings keys;   // Variables of which one must be inside, each with the flags that go with it.
  Strings hosts;  // The first whose variables are set must be open.
  bool needs_nesting = false;
  std::string fix;
};

// The [setup] table.
struct SetupSpec {
  Strings files;    // The agent's settings, strongest first.
  Strings dropped;  // Settings that can't work inside, and are not needed there.
  std::vector<SetupCheck> checks;
};

struct Profile {
  std::string name;
  sys::Path file;  // Empty for a built-in one.
  std::string description;
  bool is_base = false;
  Strings command;  // What the short form runs.
  Strings includes;
  std::vector<Setting> settings;
  std::vector<RelaySpec> relays;
  std::optional<SetupSpec> setup;
};

struct ProfileText {
  std::string name;
  sys::Path file;
  std::string text;
};

struct BuiltInProfile {
  std::string_view name;
  std::string_view text;
};

std::span<const BuiltInProfile> built_in_profiles();

// The names of those that have a command.
Strings built_in_agents();

// The names of the built-in profiles and the caller's, sorted.
Strings profile_names(const Caller& caller);

// Finds a profile by name, or by a path relative to `asking_file` or else the caller's directory. The
// caller's profile of a name takes the place of the built-in one, except for the profile in
// `asking_file`, which extends it.
ProfileText find_profile(const std::string& reference, const Caller& caller, const sys::Path& asking_file = {});

// Throws with file, line and the nearest key.
Profile parse_profile(const ProfileText& source);
// The same keys as a JSON object. Each setting's origin is its key.
Profile parse_json_profile(const boost::json::object& document);

}  // namespace hutch::config
