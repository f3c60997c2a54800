#pragma once

#include "policy/layout.h"
#include "policy/policy.h"

// The stages of `make_plan`, and what they share.
namespace hutch::policy {

// A file that hutch itself will run, read or write on the host.
struct Trusted {
  std::string path;
  std::string origin;
};

struct Planning {
  const Policy& policy;
  const Caller& caller;
  protocol::Plan plan;
  Resolver resolver;
  Layout layout;

  std::string home;                // Inside.
  Strings tainted;                 // Where a command, in this run or an earlier one, can plant files.
  std::vector<Setting> git_paths;  // To protect as well. Having no key, they are literal and optional.
  std::vector<Trusted> trusted;
  std::vector<Trusted> secret_files;
  Strings secret_variables;
  Strings hidden_paths;
  Strings root_owned;         // System directories that stay root's for a root caller.
  std::string git_directory;  // Of the repository that the project is, or is in.

  // The absolute form of a setting's path; nothing if it starts with a variable that is not set.
  std::optional<std::string> absolute(const Setting& setting);
  [[nodiscard]] bool is_tainted(const std::string& path) const;

  // The first link on the way that a command could have planted.
  [[nodiscard]] const Link* planted_link(const Resolved& resolved) const;

  // Resolves a trusted file, refusing one that a planted link leads to, and has it protected.
  Resolved trust(const std::string& path, const std::string& origin);

  // A problem with a path is an error in a flag, and a line of the plan in a profile.
  void skip_or_refuse(const Setting& setting, std::string_view verb, const std::string& path,
                      const std::string& reason);

  void set_variable(const std::string& name, std::string value, const std::string& origin, bool passed = false);
  void note_unenforced(std::string id, std::string reason, std::string fix);
};

void plan_base_view(Planning& planning);
void plan_project(Planning& planning);
void plan_git(Planning& planning);
void plan_grants(Planning& planning);
void plan_exec_helpers(Planning& planning);
void plan_network(Planning& planning);
void plan_relays(Planning& planning);
void plan_environment(Planning& planning);
void plan_containers(Planning& planning);
void plan_protections(Planning& planning);
void plan_generated_files(Planning& planning);
void plan_git_identity(Planning& planning);
void plan_limits(Planning& planning);
void plan_confinement(Planning& planning);

// Removes what a caller who is root could do by ownership alone.
void disarm_root(Planning& planning, std::vector<MountStep>& steps);
void hide_root_secrets(Planning& planning);

}  // namespace hutch::policy
