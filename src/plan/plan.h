#pragma once

#include <sys/stat.h>

#include <map>

#include "plan/network_plan.h"
#include "plan/report.h"
#include "sys/process.h"
#include "sys/seccomp.h"

// The Plan is all that the launcher knows, and what `hutch plan` prints.
namespace hutch::plan {

enum class ProjectMode : uint8_t { rw, ro, draft, none };
constexpr auto project_mode_names = std::to_array<std::string_view>({"rw", "ro", "draft", "none"});

// Why a step is in the view.
enum class Purpose : uint8_t {
  path,      // A grant.
  system,    // The base's view of the host.
  hardware,  // The parts of /sys that describe processors and memory.
  empty,
  temporary,  // Private, and gone after the run.
  project,
  program,
  state,
  socket,
  device,
  standard_device,
  helper,
  images,
  link,
  generated,
  copy,  // A private copy of git's config, or a link to one, in the file's place.
  hold,  // A private copy whose changes wait in a draft.
  mask,  // A file without its secrets, in its place.
  hide,
  protect,
  pin,
};

struct MountStep {
  enum class Kind : uint8_t {
    bind,   // The host's `source`.
    tmpfs,  // If read-only, it becomes so after the last step. As the root it may have `layers`: see Image.
    proc,
    devpts,
    mqueue,
    sysfs,    // Of a network namespace that has no other use.
    overlay,  // `layers`, top first; `source` is the upper layer and `work` its work directory.
    directory,
    symlink,     // To `content`.
    file,        // `content`, written in place.
    data,        // `content`, mounted on the target.
    link_cover,  // A link to `content`, mounted on the target.
    copy,        // A private folder, or file with `content`, mounted on the target.
    hide,        // Covers the target with something that nobody can read or write.
    rebind,      // Mounts the target on itself, so that it can't be renamed or removed.
    remount,     // Makes the mount at the target read-only.
    chmod,
  };

  Kind kind = Kind::bind;
  sys::Path target;
  sys::Path source;
  bool read_only = false;
  bool devices = false;
  bool disowned = false;     // Id-mapped, so that a caller who is root owns nothing in it.
  bool optional = false;     // Skipped if the target does not exist.
  bool deferred = false;     // A bind in a held folder, made on both sides when the command makes that directory.
  bool is_loose = false;     // A held path that the command may remove, or move with its folder.
  bool creates = false;      // A rebind or mask in a private directory, whose target is made first.
  bool temporary = false;    // An overlay whose upper layer is in memory.
  bool defies_root = false;  // A hidden file's cover is a device, which no capability opens on a nodev mount.
  bool unsynced = false;     // An overlay that doesn't sync the whole disk when it is unmounted.
  mode_t mode = 0755;        // For `hide`, it carries the target's file type.
  mode_t parent_mode = 0755;
  uint64_t size = 0;                                       // A tmpfs's limit, or what a hidden file seems to hold.
  uint32_t slot = 0;                                       // Tells copies apart.
  std::optional<std::pair<dev_t, ino_t>> source_identity;  // If set, the source must be this file.
  std::string content;
  sys::Paths layers;
  sys::Path work;
  Purpose purpose = Purpose::path;
  Origin origin;

  // Init is sent these. Each binding here and below stops compiling when a member is added, so none can be left behind.
  void fields(auto& each) {
    auto& [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w] = *this;
    each(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w);
  }
};

// What a grant adds to a live view.
struct ViewChange {
  // A link or pin to make, or the top of a tree to attach.
  struct Place {
    MountStep step;
    sys::Path private_holder;  // The tmpfs in which it must be created. Empty if it exists.
  };
  struct Tree {
    Place top;
    sys::Paths moved;  // Mounts that it would cover, and that go on top of it instead.
  };

  sys::Paths uncovered;  // No longer hidden or masked. A tree may take the cover's place.
  std::vector<Place> around;
  std::vector<Tree> trees;
  std::vector<MountStep> steps;  // Of all the trees, in order.
  sys::Paths worktree_lists;
};

// A link or mount point that the launch makes, and that must not outlive it.
struct Placeholder {
  sys::Path path;
  mode_t type = S_IFDIR;
  std::string link;

  void fields(auto& each) {
    auto& [a, b, c] = *this;
    each(a, b, c);
  }
};

struct View {
  std::vector<MountStep> steps;
  // For a root that has layers. They are a layer of their own, on top of the image's.
  std::vector<Placeholder> mount_points;
  // Git's `worktrees` folders. Those that the host adds for checkouts out of view become read-only.
  sys::Paths worktree_lists;
  uint64_t copies_size = 0;         // If not 0, the most that all `copy` steps may hold.
  std::string file_label;           // For SELinux, on each tmpfs.
  bool follow_links = false;        // In targets, and never out of the new root.
  bool follow_host_mounts = false;  // Mounts that the host makes later appear inside.

  void fields(auto& each) {
    auto& [a, b, c, d, e, f, g] = *this;
    each(a, b, c, d, e, f, g);
  }
};

// The user of a sandbox that has nothing of its caller's home.
constexpr std::string_view guest_name = "user";

enum class Guest : uint8_t {
  none,
  plain,
  machine,  // It has an image and root. Commands are `guest_name`'s unless they say otherwise, and init serves sudo.
};
constexpr std::string_view sudo_program = "/run/hutch/root/sudo";
constexpr std::string_view sudo_socket = "/run/hutch/root/socket";

struct Variable {
  std::string name;
  std::string value;
  bool passed = false;  // From the caller's environment, so the value is never printed.
  Origin origin;

  void fields(auto& each) {
    auto& [a, b, c, d] = *this;
    each(a, b, c, d);
  }
};

enum class SyscallFilter : uint8_t { none, standard, nested };

constexpr Milliseconds killer_deadline{2000};
constexpr Milliseconds timeout_grace{2000};  // Between TERM and KILL, when the time is up.

// The caller's subordinate ids, which become 1 and up in a namespace where the caller is root.
struct SubordinateIds {
  struct Range {
    std::string mapper;  // newuidmap or newgidmap.
    uint32_t first = 0;
    uint32_t count = 0;
    void fields(auto& each) { each(mapper, first, count); }
  };

  Range users;
  Range groups;
  void fields(auto& each) { each(users, groups); }
};

struct ProcessPlan {
  bool is_root = false;                     // With the capabilities that installing takes.
  std::optional<SubordinateIds> other_ids;  // For root. Without them, changes of owner and user are faked.
  unsigned long namespaces = 0;             // CLONE_NEW flags.
  uid_t uid = 0;
  gid_t gid = 0;
  SyscallFilter filter = SyscallFilter::none;
  sys::Traps traps = sys::Traps::none;
  bool block_host_sockets = false;
  bool block_abstract_sockets = false;
  sys::Paths sockets;  // Host sockets that stay reachable, by their path inside.
  std::vector<Variable> environment;
  sys::Path directory;
  sys::Path wrapper;
  sys::Path killer;
  Guest guest = Guest::none;
  int guest_namespace = -1;  // Init's descriptor. Without other ids, root's one id looks like the user's in there.

  void fields(auto& each) {
    auto& [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p] = *this;
    each(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p);
  }
};

struct Limits {
  static constexpr uint64_t lifted = UINT64_MAX;  // In a policy, for a limit that has a default.

  Milliseconds timeout{0};  // Zero means no limit, here and below.
  uint64_t memory = 0;
  uint64_t pids = 0;
  double cpus = 0;
  uint64_t tmp_size = 0;
  sys::Path cgroup_parent;  // If empty, rlimits and CPU affinity stand in.
  bool pids_by_rlimit = false;
  sys::Paths folders;  // The private ones that have a size.

  void fields(auto& each) {
    auto& [a, b, c, d, e, f, g, h] = *this;
    each(a, b, c, d, e, f, g, h);
  }
};

// Protected paths in writable grants, which are compared before and after the run.
struct Guard {
  std::string pattern;
  bool is_held = false;  // If not, one that appears leaves the command's view too.

  void fields(auto& each) { each(pattern, is_held); }
};

// The project as the planner found it, for the watch to start from.
struct Survey {
  struct Folder {
    std::string path;  // Relative to the project.
    uint64_t inode = 0;
    int64_t changed = 0;  // 0 if it could change again and keep its time.

    void fields(auto& each) { each(path, inode, changed); }
  };

  std::vector<Folder> folders;  // None if the command can't write the project, or nothing in it is protected.
  sys::Paths repositories;      // Each `.git`, and the folders of bare ones.

  void fields(auto& each) { each(folders, repositories); }
};

constexpr std::string_view old_podman_warning =
    "podman 4.3 loses the exit status of `docker run --rm`; leave out --rm, or install podman 5";

struct ContainersPlan {
  SubordinateIds ids;
  sys::Path podman;
  Strings environment;
  sys::Path socket;  // Inside, as is the store.
  sys::Path store;
  sys::Path images;  // The host's directory that holds the store.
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
  std::vector<int> sync_fds;
  std::vector<int> close_fds;
};

// One file of the user's own settings, of which the command gets a private copy.
struct ImportedFile {
  sys::Path target;  // Inside.
  sys::Path source;  // Free of links. Empty if the file holds only a profile's defaults.
  mode_t mode = 0600;
  uint64_t size = 0;
  int64_t changed = 0;
  std::optional<std::string> content;  // Without its secrets, if planning had to read it.
  Strings withheld;                    // What was taken out of `content`.
};

// The files that one import entry brings. With none, it only takes back what it brought before.
struct Import {
  sys::Path target;
  sys::Path store;         // Where the copy is on the host. A command may have planted links in there.
  sys::Path record;        // The host's directory that remembers what was imported.
  sys::Path own_store;     // In a draft, its own copy of one that is not mounted.
  bool is_busy = false;    // The agent rewrites it at each run, so only its servers are worth a word.
  bool is_mounted = true;  // If not, the one file is copied in before the command, and out after it.
  std::vector<ImportedFile> files;
  Origin origin;
};

// The files in which an agent keeps its conversations, on both sides.
struct Conversations {
  sys::Path original;   // The user's folder, free of links.
  sys::Path store;      // The command's.
  std::string pattern;  // Relative to either. If a folder of it has a wildcard, a file must name the project itself.
};

// The root, in place of the host's system directories. It is an overlay of the root step's `layers`, and is private
// as any tmpfs is. If that step has a `source`, what is written is kept there.
struct Image {
  std::string name;
  std::string digest;                  // Empty for a directory.
  sys::Path stored;                    // Its place in the store, likewise.
  sys::Paths layers;                   // Its own, top first, without root's changes.
  sys::Path changes;                   // Holds this project's `upper` and `work`, if the run uses them.
  std::vector<MountStep> host_system;  // For hutch's own checks, which can't trust the image's programs.
  std::string host_path;
};

// A private directory in which work would be lost.
struct Unkept {
  sys::Path directory;
  bool only_work_trees = false;  // As in /tmp, where programs leave all sorts of things.
};

// True for /dev/stderr and the like. They are links, but none that a command could have made.
inline bool is_stream_path(const sys::Path& path) {
  return path.is_within(sys::Path("/proc")) ||
         (path.is_within(sys::Path("/dev")) && !path.is_within(sys::Path("/dev/shm")));
}

// True for a step that keeps the command from what the host has there.
inline bool conceals(const MountStep& step) { return step.purpose == Purpose::hide || step.purpose == Purpose::mask; }

// True for a step on a host's file that the host could replace, which takes the mount away.
inline bool can_be_dropped(const MountStep& step) {
  using enum MountStep::Kind;
  const bool is_read_only_grant = step.kind == bind && step.read_only && step.source == step.target && !step.devices &&
                                  step.purpose != Purpose::system && step.purpose != Purpose::hardware &&
                                  step.purpose != Purpose::program;
  return !step.optional && (step.kind == hide || step.kind == rebind || step.kind == data || step.kind == link_cover ||
                            step.kind == copy || is_read_only_grant);
}

// A repository's config, of which the command writes a private copy.
struct GitConfig {
  static constexpr size_t max_bytes = size_t{1} << 20;

  sys::Path original;
  sys::Path copy;  // Inside. If it is the original's own path, it is a `copy` step.
  std::string text;
  std::map<std::string, Strings> outer;  // The remotes and branches that git's other files name.
  bool is_masked = false;                // The copy goes without the secrets, also those that the host adds later.
  bool is_drafted = false;               // Nothing lands. The draft can't hold it either, since it lacks the secrets.

  void fields(auto& each) { each(original, copy, text, outer, is_masked, is_drafted); }
};

// An empty file or folder with this mode stands for nothing. On the host it is a mount point that
// lasts as long as a run; as a held file's copy, it says that the file was removed.
constexpr mode_t absent_mode = S_ISVTX | 0700;
inline bool marks_absence(mode_t mode) { return (mode & 01777) == absent_mode; }

// How the name starts that a new mount point has for a moment.
constexpr std::string_view temporary_prefix = ".hutch-holding";

// Beside the copies, a link of this name says that a file is a loose copy, though it is not among them. Its text is
// the name of that copy, a slash, and the file's name.
constexpr std::string_view original_mark = "original-";
inline std::string original_mark_of(const struct stat& file) {
  return std::string(original_mark) + std::to_string(file.st_dev) + "-" + std::to_string(file.st_ino);
}

// With this beside the copies, a loose one has been removed. No command can reach that folder.
inline std::string removal_mark_of(const std::string& copy) { return copy + "-removed"; }

// Changes to the `hold` steps wait in a draft.
struct Holding {
  static constexpr uint64_t max_bytes = uint64_t{256} << 20;
  static constexpr size_t max_entries = 50'000;

  sys::Path root;                         // Of that draft. Empty if nothing can be held.
  std::vector<Placeholder> placeholders;  // For steps whose paths the host lacks. Parents come first.
  bool starts_empty = true;               // No copy needs filling.
  sys::Path fetch_head;                   // Git's, which only the host can write.
};

// What git must be able to do though a mount is in its way.
struct GitHelp {
  // A folder whose `.git` file or the like is protected, and that may still be removed whole.
  struct Removable {
    sys::Path directory;
    sys::Path once_gone;  // If set, only after this file.

    void fields(auto& each) { each(directory, once_gone); }
  };

  std::vector<Removable> removable;
  sys::Paths read_only;  // In the work tree. Git may change what the command sees of them.
  sys::Paths hidden;     // Files that git tracks. It alone reads them, as they are in its index.
  sys::Path excludes;    // Git's file of ignored paths, inside.

  void fields(auto& each) { each(removable, read_only, hidden, excludes); }
};

// Checkpoints of the project.
struct Undo {
  // A draft's are bound by these too.
  struct Bounds {
    uint64_t size = uint64_t{5} << 30;  // Of all of a project's.
    Milliseconds keep = std::chrono::days(14);
  };

  bool is_on = false;
  bool is_required = false;  // If not, a run whose first checkpoint fails goes on with a warning.
  Bounds bounds;
};

// A file of hutch's own, in which later runs read what this one found.
struct Memo {
  sys::Path file;
  std::string text;
};

// Where the project's files may share inodes with files outside it.
struct SharedFiles {
  sys::Paths folders;
  Memo memo;  // For once they no longer do.
};

// A draft's own layer over a state directory, or its own copy of such a file.
struct DraftedState {
  sys::Path shared;
  sys::Path own;
  bool is_directory = false;

  void fields(auto& each) { each(shared, own, is_directory); }
};

struct Skipped {
  std::string path;
  std::string reason;
  Origin origin;
  auto operator<=>(const Skipped&) const = default;
};

// Something of the user's set-up that won't work inside.
struct Lack {
  struct Option {
    std::string flag;  // Of `run`, without its dashes.
    std::string value;
    std::string server;  // If set, the option is for that MCP server.
    auto operator<=>(const Option&) const = default;
  };

  std::string problem;
  std::vector<Option> fix;    // Empty if no option would mend it.
  bool is_doubted = false;    // A command could have chosen the fix, so hutch names it but never offers to save it.
  bool stops_launch = false;  // It restricts the agent on the host.
  auto operator<=>(const Lack&) const = default;
};

struct Plan {
  std::string name;  // Empty if the supervisor is to make one up.
  sys::Path project;
  ProjectMode project_mode = ProjectMode::rw;
  std::string base;
  Strings profiles;
  View view;
  ProcessPlan process;
  NetworkPlan network;
  Limits limits;
  std::optional<ContainersPlan> containers;
  std::optional<Image> image;
  std::optional<DirectCommand> direct;
  std::vector<LocalServer> servers;
  std::optional<ServerRole> role;
  std::optional<Paste> paste;
  bool judges_servers = false;  // The agent does, by their definitions, which it must therefore see.
  bool speaks_acp = false;
  bool may_set_clipboard = false;

  std::vector<Guard> guards;
  Strings unguarded;            // Patterns that were lifted from the guards.
  bool holds_settings = false;  // All of the table of hazards.
  bool protects_git = false;
  Survey survey;
  sys::Path git_directory;  // Of the repository at the project's root, if the command can write it.
  sys::Path git_common_directory;
  sys::Paths git_repositories;      // The git directories that are protected, submodules' too.
  sys::Path outside_git_directory;  // Of a linked worktree or submodule, if the command can write or draft it.
  Undo undo;
  std::vector<GitConfig> git_configs;
  Holding holding;
  GitHelp git_help;
  Strings commit_notices;  // Worth saying if the command has committed.

  sys::Path kept_state;  // The host's directory for this project and base, if the run uses it.
  // Each import with a wildcard, inside and in the state directory. It names what the command adds there too.
  std::vector<std::pair<sys::Path, sys::Path>> import_patterns;
  std::vector<std::pair<sys::Path, sys::Path>> import_sources;  // Inside, and the original, where they differ.
  std::vector<Conversations> conversations;
  std::vector<DraftedState> drafted_state;
  SharedFiles shared_files;
  std::vector<Import> imports;
  std::vector<TrustStore> trust_stores;
  std::vector<LoginFile> login_files;
  std::string missing_login;  // Set if the agent has no way to its model, and `hutch login` would give it one.
  std::vector<Memo> memos;
  std::vector<Placeholder> placeholders;  // In state directories, by their paths on the host.
  sys::Path home;                         // Inside.
  std::vector<Unkept> unkept;
  Strings scratch;  // Patterns for what is not worth a word when it is lost.

  sys::Path runtime_directory;
  sys::Path state_directory;
  sys::Paths host_directories;  // Created before the launch.
  sys::Paths host_files;
  sys::Paths writable;      // Recorded before the launch, so that later runs distrust what is there.
  sys::Paths deep_matches;  // Recorded likewise, if `**` found new ones, so that they stay covered.
  sys::Path report_file;
  sys::Path learn_file;
  Asking asking;

  std::vector<Skipped> skipped;
  std::vector<Unenforced> unenforced;
  std::vector<Lack> lacks;
  Strings warnings;  // Said at the first launch that has them. Each lack has one.
  Strings dangers;   // Those of the warnings that are said at every launch.
  Strings hints;     // Worth saying if the command fails.
};

}  // namespace hutch::plan
