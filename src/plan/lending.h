#pragma once

#include <optional>

#include "plan/origin.h"
#include "sys/path.h"
#include "sys/text.h"

// The user's git and ssh credentials, which the command can use and never holds.
namespace hutch::plan {

// On the loopback address inside.
constexpr uint16_t helper_port = 61078;
constexpr uint16_t lfs_port = 61079;
// On the gateway's address: the proxy by which git reaches the remotes that were lent during the run.
constexpr uint16_t git_proxy_port = 61077;

// Inside. Git's config includes it from the launch on, and a live grant writes it.
constexpr std::string_view live_git_config = "/run/hutch/lent.gitconfig";

// In Asking::folder.
constexpr std::string_view ssh_agent_socket = "ssh-agent";

struct GitRemote {
  std::string url;
  bool uses_ssh = false;
  std::string user;
  std::string host;   // For ssh it may be an alias.
  uint16_t port = 0;  // For ssh, 0 leaves it to the user's settings.
  std::string path;   // As git names it to the server.
  bool takes_pushes = false;
  bool needs_naming = false;   // It would take pushes, were it the one that the user pushes to.
  std::string url_with_login;  // As the config has it. Only the broker knows it.
  bool is_lent_live = false;   // Running programs don't trust its certificate, so only git's connections are opened.

  [[nodiscard]] std::string ssh_destination() const { return user.empty() ? host : user + "@" + host; }
  void fields(auto& each) { each(url, uses_ssh, user, host, port, path, takes_pushes, needs_naming, is_lent_live); }
};

// Where git would go for a remote that --git-fetch could lend.
struct UnlentRemote {
  std::string host;
  uint16_t port = 0;
  bool by_proxy = false;

  void fields(auto& each) { each(host, port, by_proxy); }
};

struct Signer {
  bool uses_ssh = false;  // Or else OpenPGP.
  std::string program;
  std::string key;  // For ssh, a file, or else the public key itself.

  void fields(auto& each) { each(uses_ssh, program, key); }
};

struct SshKey {
  sys::Path file;
  std::string base64;
  Origin origin;

  void fields(auto& each) { each(file, base64, origin); }
};

struct Lending {
  std::vector<GitRemote> remotes;
  Strings push_patterns;   // For full names of refs.
  Strings force_patterns;  // Those of them under which a push may drop anyone's commits.
  sys::Path git_ca_file;
  std::optional<Signer> signer;
  std::vector<SshKey> ssh_keys;
  std::vector<UnlentRemote> unlent;  // Looked up when the gateway starts.

  // With --containers: only what comes by the proxy is opened, since no container trusts the run's authority.
  bool needs_proxy = false;

  // How the user's own programs are run, outside.
  std::string search_path;
  std::string ssh_command;  // For a shell.
  Strings git_includes;     // Config that git would not read outside the project.
  sys::Path agent_socket;
  sys::Paths known_hosts;
  sys::Path scratch;
  sys::Path push_record;  // What the project's sandboxes have pushed.

  [[nodiscard]] bool has_ssh_remote() const;
  // True if programs inside call on hutch's helpers.
  [[nodiscard]] bool has_helpers() const { return has_ssh_remote() || signer || !ssh_keys.empty(); }

  // The gateway runs nothing, so it gets only these.
  void fields(auto& each) {
    each(remotes, push_patterns, force_patterns, git_ca_file, signer, ssh_keys, unlent, needs_proxy);
  }
};

// A generated file to which the run's certificate authority is added before the launch.
struct TrustStore {
  sys::Path target;
  bool is_for_java = false;
  std::string content;  // Only on its way to the gateway and back.

  void fields(auto& each) { each(target, is_for_java, content); }
};

// Where an agent's state is to hold the stand-ins of `hutch login`.
struct LoginFile {
  sys::Path store;
  std::string stand_ins;  // If empty, those that are there go.
  sys::Path spare;        // If set, the file has a real login, which is kept here first.
};

// What a login's directory holds.
constexpr std::string_view login_tokens_file = "tokens.json";
constexpr std::string_view login_stand_ins_file = "stand-ins.json";

}  // namespace hutch::plan
