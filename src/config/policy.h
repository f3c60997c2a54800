#pragma once

#include "config/profile.h"
#include "config/quantities.h"
#include "plan/plan.h"

namespace hutch::config {

template <class Value>
struct Asked {
  Value value;
  Origin origin;

  auto operator<=>(const Asked&) const = default;
};

// A path as its author meant it, before the project is known and before any link is followed.
struct PathSpec {
  enum class Anchor : uint8_t { root, home, project, variable };

  // Throws unless it is a path. Only a profile's may start with ${VARIABLE}.
  static PathSpec parse(const Setting& setting, std::string_view text);

  Anchor anchor = Anchor::root;
  std::string variable;
  std::string rest;  // Relative, without `.` or empty components. `..` stays, since a link may come before it.
  Origin origin;

  [[nodiscard]] std::string text() const;
  auto operator<=>(const PathSpec&) const = default;
};

using PathSpecs = std::vector<PathSpec>;
// A table whose entries are named by paths.
template <class Value>
using ByPath = std::vector<std::pair<PathSpec, Value>>;

enum class ViewKind : uint8_t { system, host };
enum class Feature : uint8_t { network, nested, containers, sockets, devices };

// What the caller asked for, with every value checked as far as it can be without looking at the
// host. Lists are sorted, and an unset optional means that nobody asked.
struct Policy {
  struct Files {
    std::optional<std::string> project;  // As the shell would read it.
    bool repo = false;
    Asked<plan::ProjectMode> project_mode{};
    std::optional<Asked<bool>> undo;
    std::optional<Asked<uint64_t>> undo_size;
    std::optional<Asked<Milliseconds>> undo_keep;
    ViewKind view = ViewKind::system;
    PathSpecs ro, rw, state, sockets, devices, imports, hide, mask, protect, hold, unhide, unprotect, scratch,
        conversations;
    bool brings_conversations = true;
    ByPath<sys::Path> sockets_at;
    ByPath<std::string> generated;
    ByPath<Strings> defaults;
    ByPath<PathSpec> import_sources;
    ByPath<Strings> import_keys;
    std::vector<Asked<std::string>> program_names;
    PathSpecs program_paths;
    bool protects_git = true;
    std::optional<plan::Origin> holds_settings;
  };

  struct Publish {
    uint16_t host_port;
    uint16_t port;
    auto operator<=>(const Publish&) const = default;
  };

  struct Network {
    std::optional<Origin> host;
    std::vector<Asked<rules::HostRule>> allow, deny;
    std::vector<plan::QuietHost> quiet;
    std::vector<Asked<rules::AddressRange>> addresses;
    std::vector<Asked<uint16_t>> host_ports, callback_ports;
    std::vector<Asked<Publish>> publish;
    std::optional<rules::AddressRange> stub_range;
    std::optional<PathSpec> log;
    std::vector<Asked<RelaySpec>> relays;
    std::vector<Asked<SetupSpec>> setups;
  };

  struct Lending {
    std::optional<Origin> fetch, sign;
    std::vector<Asked<std::string>> push;  // Patterns for full names of refs, each perhaps after a `+`.
    PathSpecs ssh_keys;
    // Set by `hutch login`: the login that this run makes, and where it is kept until the run has succeeded.
    std::string new_login;
    sys::Path new_login_directory;

    // Who wants the project's remotes, if anyone does.
    [[nodiscard]] std::optional<Origin> git_asker() const { return push.empty() ? fetch : push[0].origin; }
  };

  // What one of the user's toolchains says about its registries.
  struct Registries {
    std::string profile;  // The toolchain's add-on.
    std::vector<plan::Registry> list;
    Strings variables;           // Those that its settings refer to.
    Strings authority_files;     // Those that its settings name.
    std::string maven_settings;  // Without the logins.
    Strings remarks;
    bool has_settings = false;

    void fields(auto& each) { each(list, variables, authority_files, maven_settings, remarks, has_settings); }
  };

  struct Packages {
    std::optional<Origin> wanted;
    std::optional<Asked<Cutoff>> before;
    // No setting: finding them takes a sandbox, so the supervisor does that before the planner starts.
    std::vector<Registries> found;

    [[nodiscard]] std::optional<Origin> asker() const { return before ? before->origin : wanted; }
  };

  struct Process {
    std::vector<Asked<std::string>> passed;  // Names, or patterns of names.
    std::vector<Asked<std::pair<std::string, std::string>>> set;
    std::optional<Origin> nested, containers, root, gpu;
    std::optional<Asked<std::string>> prefers_nested;  // With what to say where nesting is forbidden.
    std::optional<Origin> declines_nested;
    std::vector<Asked<std::string>> inner_bwrap;  // The names that it may leave writable.
    std::optional<Asked<std::string>> wrapper, killer;
    bool may_set_clipboard = false;
    std::optional<bool> pastes_path;  // If set, the command takes pasted images: as a file's path, or from xclip.
    std::optional<PathSpec> ide_locks;
    bool speaks_acp = false;
    Strings acp_arguments;
  };

  // What [mcp.NAME] says.
  struct Server {
    std::vector<Setting> settings;  // For its own sandbox.
    std::optional<Strings> tools;
    bool stays_inside = false;
    Origin origin;
  };

  struct Servers {
    std::map<std::string, Server> by_name;
    std::vector<Setting> inheritable;  // Of the agent's own settings.
    bool stay_inside = false;
    bool are_judged = false;  // By the agent, as found earlier in the run.
  };

  // The profile that forbids a feature, if one does.
  [[nodiscard]] const Origin* forbidder_of(Feature feature) const;
  // Throws if a profile forbids `feature`, which `asker` wants.
  void check_permitted(Feature feature, const Origin& asker, std::string_view other_fix = "") const;

  [[nodiscard]] std::string user_inside(const Caller& caller) const {
    return is_guest ? std::string(plan::guest_name) : caller.user;
  }

  sys::Path own_state;    // If set, it holds all that the project's runs would otherwise share.
  bool is_guest = false;  // It has a home of its own in there, and none of the caller's settings.
  std::string name;
  std::string base;
  Strings profiles;
  Strings remarks;  // Of profiles that were left out.
  sys::Paths profile_files;
  Files files;
  Network network;
  Lending lending;
  Servers servers;
  std::optional<plan::ServerRole> role;  // If this run is itself an MCP server's.
  Packages packages;
  std::optional<Asked<std::string>> image;
  uint64_t images_size = uint64_t{20} << 30;
  Process process;
  plan::Limits limits;
  std::optional<PathSpec> report, learn;
  std::optional<bool> asks;
  std::optional<Asked<char>> ask_key;
  std::optional<Asked<Milliseconds>> ask_timeout;
  std::vector<Asked<Feature>> forbidden;
};

// Reads the profiles that the flags name. Throws if a value is bad, or two sources disagree.
Policy make_policy(const std::vector<Setting>& flags, const Caller& caller);

// Throws if a value is bad.
void set_egress(Policy& policy, const plan::Egress& egress, const Caller& caller);

Key key_of(const plan::Grant& grant);
// Nothing unless the setting can be granted to a live sandbox.
std::optional<plan::Grant> grant_of(const Setting& setting);

// The same grant in its one spelling, with a path made absolute. Throws if the value is bad.
plan::Grant spelled_out(plan::Grant grant, const sys::Path& project, const Caller& caller);
// As if its flag had been given too.
void add_grant(Policy& policy, const plan::Grant& grant, const Origin& origin, const Caller& caller);
// Takes out a network rule, wherever it came from. False if there is none.
bool remove_grant(Policy& policy, const plan::Grant& grant, const Caller& caller);

}  // namespace hutch::config
