#pragma once

#include <sys/types.h>

#include "protocol/network_plan.h"
#include "protocol/report.h"
#include "sys/process.h"

// The Plan is all that the launcher knows, and what `hutch plan` prints.
namespace hutch::protocol {

struct MountStep {
  enum class Kind : uint8_t {
    bind,   // The host's `source`.
    tmpfs,  // If read-only, it becomes so after the last step.
    proc,
    devpts,
    mqueue,
    sysfs,    // Of a network namespace that has no other use.
    overlay,  // `layers`, top first; `source` is the upper layer and `work` its work directory.
    directory,
    symlink,  // To `source`.
    file,     // `content`, written in place.
    data,     // `content`, mounted on the target.
    hide,     // Covers the target with something that nobody can read or write.
    rebind,   // Mounts the target on itself, so that it can't be renamed or removed.
    remount,  // Makes the mount at the target read-only.
    chmod,
  };

  Kind kind = Kind::bind;
  std::string target;
  std::string source;
  bool read_only = false;
  bool devices = false;
  bool disowned = false;   // Id-mapped, so that a caller who is root owns nothing in it.
  bool optional = false;   // Skipped if the target does not exist.
  bool temporary = false;  // An overlay whose upper layer is in memory.
  bool unsynced = false;   // An overlay that doesn't sync the whole disk when it is unmounted.
  mode_t mode = 0755;      // For `hide`, it carries the target's file type.
  mode_t parent_mode = 0755;
  uint64_t size = 0;
  std::optional<std::pair<dev_t, ino_t>> source_identity;  // If set, the source must be this file.
  std::string content;
  Strings layers;
  std::string work;

  std::string label;   // What `plan` calls this grant.
  std::string origin;  // The flag or profile that asked for it.
};

struct View {
  std::vector<MountStep> steps;
  std::string file_label;           // For SELinux, on each tmpfs.
  bool follow_links = false;        // In targets, and never out of the new root.
  bool follow_host_mounts = false;  // Mounts that the host makes later appear inside.
};

struct Variable {
  std::string name;
  std::string value;
  bool passed = false;  // From the caller's environment, so the value is never printed.
  std::string origin;
};

enum class SyscallFilter : uint8_t { none, standard, nested };

constexpr Milliseconds killer_deadline{2000};
constexpr Milliseconds timeout_grace{2000};  // Between TERM and KILL, when the time is up.

struct ProcessPlan {
  unsigned long namespaces = 0;  // CLONE_NEW flags.
  uid_t uid = 0;
  gid_t gid = 0;
  SyscallFilter filter = SyscallFilter::none;
  bool block_host_sockets = false;
  bool block_abstract_sockets = false;
  Strings sockets;  // Host sockets that stay reachable, by their path inside.
  std::vector<Variable> environment;
  std::string directory;
  std::string wrapper;
  std::string killer;
};

struct Limits {
  Milliseconds timeout{0};  // Zero means no limit, here and below.
  uint64_t memory = 0;
  uint64_t pids = 0;
  double cpus = 0;
  uint64_t tmp_size = 0;
  std::string cgroup_parent;  // If empty, rlimits and CPU affinity stand in.
};

// Protected paths in writable grants, which are compared before and after the run.
struct Guard {
  std::string pattern;
  bool quarantine = true;  // Or only report one that appears.
};

// The caller's subordinate ids, which become 1 and up in a namespace where the caller is root.
struct SubordinateIds {
  struct Range {
    std::string mapper;  // newuidmap or newgidmap.
    uint32_t first = 0;
    uint32_t count = 0;
  };
  Range users;
  Range groups;
};

constexpr std::string_view old_podman_warning =
    "podman 4.3 loses the exit status of `docker run --rm`; leave out --rm, or install podman 5";

struct EnginePlan {
  SubordinateIds ids;
  std::string podman;
  Strings environment;
  std::string socket;  // Inside, as is the store.
  std::string store;
  std::string images;  // The host's directory that holds the store.
};

// A command that is not supervised: it inherits the caller's descriptors, terminal and fate.
struct DirectCommand {
  std::string program;
  Strings arguments;
  Strings environment;
  Strings directories;  // The first that exists is the working directory.
  bool must_enter_first = false;
  std::optional<std::string> hostname;
  std::string exec_label;
  uint64_t capabilities = 0;
  Strings filters;  // Compiled seccomp programs.
  Strings lock_files;
  bool ids_mapped_by_caller = false;
  bool switches_ids = false;  // To the plan's, within a user namespace that was joined.
  bool needs_reaper = false;
  bool new_session = false;
  bool die_with_parent = false;
  bool disable_user_namespaces = false;
  bool expect_no_user_namespaces = false;
  int final_user_namespace = -1;  // Descriptors of the caller's, or -1.
  int block_fd = -1;
  int sync_fd = -1;
  std::vector<int> close_fds;
};

struct Skipped {
  std::string path;
  std::string reason;
  std::string origin;
};

struct Plan {
  std::string name;  // Empty if the supervisor is to make one up.
  std::string project;
  std::string project_mode;
  std::string base;
  Strings profiles;
  View view;
  ProcessPlan process;
  NetworkPlan network;
  Limits limits;
  std::optional<EnginePlan> engine;
  std::optional<DirectCommand> direct;

  std::vector<Guard> guards;
  Strings unguarded;  // Patterns that were lifted from the guards.
  bool protects_git = false;
  std::string git_directory;  // Of the repository at the project's root, if the command can write it.
  std::string git_common_directory;

  std::string runtime_directory;
  std::string state_directory;
  Strings host_directories;  // Created before the launch.
  Strings host_files;
  std::string report_file;

  std::vector<Skipped> skipped;
  std::vector<Unenforced> unenforced;
  Strings hints;  // Worth saying if the command fails.
};

}  // namespace hutch::protocol
