#include "bwrap/translate.h"

#include <algorithm>
#include <deque>
#include <memory>
#include <span>

#include "bwrap/capabilities.h"
#include "bwrap/view_options.h"
#include "sys/error.h"
#include "sys/files.h"

namespace hutch::bwrap {
namespace {

using Kind = plan::MountStep::Kind;
using BwrapValues = const Strings&;

constexpr size_t max_arguments = 9000;
constexpr size_t max_data_bytes = size_t{1} << 30;

// What the options have said so far.
struct BwrapState {
  Invocation& invocation;
  plan::DirectCommand command;
  ViewOptions view;
  unsigned long namespaces = 0;
  bool as_pid_1 = false;
  bool single_filter = false;
  std::optional<uid_t> uid;
  std::optional<gid_t> gid;
  std::optional<std::string> argv0;
  std::optional<std::string> directory;
  std::string file_label;
  std::string option;

  template <class T>
  void set_once(T& place, const T& unset, T value) {
    if (place != unset) invocation.warnings.push_back(sys::format("Only the last {} option will take effect", option));
    place = std::move(value);
  }
};

template <class Number>
Number number_of(const std::string& text, const std::string& what) {
  const auto number = sys::parse_number<Number>(text);
  if (!number || text.starts_with('-')) throw sys::Error(sys::format("Invalid {}: {}", what, text));
  return *number;
}

int fd_of(const std::string& text) { return number_of<int>(text, "fd"); }

std::string consume(const std::string& fd, const std::string& what) {
  return sys::read_all(sys::Fd(fd_of(fd)).get(), max_data_bytes, what);
}

mode_t mode_of(const BwrapState& state, const std::string& text) {
  const auto mode = sys::parse_number<mode_t>(text, 8);
  if (!mode || *mode > 07777) throw sys::Error(state.option + " takes an octal argument <= 07777");
  return *mode;
}

void unset_variable(BwrapState& state, const std::string& name) {
  if (name.empty() || name.find('=') != std::string::npos) throw sys::Error(state.option.substr(2) + " failed");
  std::erase_if(state.command.environment, [&](const auto& entry) { return entry.starts_with(name + "="); });
}

void add_filter(BwrapState& state, const std::string& fd, bool single) {
  if (!state.command.filters.empty() && state.single_filter != single) {
    throw sys::Error(
        sys::format("{} cannot be combined with {}", state.option, single ? "--add-seccomp-fd" : "--seccomp"));
  }
  if (single && !state.command.filters.empty())
    state.invocation.warnings.emplace_back("Only the last --seccomp option will take effect");
  if (single) state.command.filters.clear();
  state.single_filter = single;
  if (state.command.filters.emplace_back(consume(fd, "seccomp data")).size() % 8 != 0)
    throw sys::Error("Invalid seccomp data, must be multiple of 8");
}

std::string label_of(const std::string& label) {
  if (!sys::try_lstat("/sys/fs/selinux/enforce")) throw sys::Error("labeling not supported on this system");
  return label;
}

template <unsigned long flags>
void unshare_option(BwrapState& state, BwrapValues /*values*/) {
  state.namespaces |= flags;
}

template <bool read_only, bool devices, bool optional>
void bind_option(BwrapState& state, BwrapValues v) {
  state.view.bind(v[0], v[1], read_only, devices, optional);
}

template <bool read_only>
void bind_fd_option(BwrapState& state, BwrapValues v) {
  state.view.bind_descriptor(state.command.close_fds.emplace_back(fd_of(v[0])), v[1], read_only);
}

template <Kind kind, bool read_only>
void data_option(BwrapState& state, BwrapValues v) {
  state.view.add_with_mode({.kind = kind, .read_only = read_only, .content = consume(v[0], "the data for " + v[1])},
                           v[1], kind == Kind::file ? 0666 : 0600);
}

template <int Invocation::* place>
void fd_option(BwrapState& state, BwrapValues v) {
  state.set_once(state.invocation.*place, -1, fd_of(v[0]));
}

template <int plan::DirectCommand::* place>
void command_fd_option(BwrapState& state, BwrapValues v) {
  state.set_once(state.command.*place, -1, fd_of(v[0]));
}

template <bool plan::DirectCommand::* place>
void switch_option(BwrapState& state, BwrapValues /*values*/) {
  state.command.*place = true;
}

struct BwrapOption {
  std::string_view name;
  std::string_view values;
  std::string_view help;
  void (*apply)(BwrapState&, BwrapValues);
};

std::span<const BwrapOption> options() {
  using Command = plan::DirectCommand;
  // clang-format off
  static constexpr auto table = std::to_array<BwrapOption>({
    {"--help", "", "show this help", [](BwrapState& s, BwrapValues) { s.invocation.action = Invocation::Action::help; }},
    {"--version", "", "show the version", [](BwrapState& s, BwrapValues) { s.invocation.action = Invocation::Action::version; }},
    {"--args", "FD", "read more options, separated by NUL", nullptr},
    {"--argv0", "VALUE", "the command's argv[0]", [](BwrapState& s, BwrapValues v) {
       if (s.argv0) throw sys::Error("--argv0 used multiple times");
       s.argv0 = v[0]; }},
    {"--level-prefix", "", "start messages with a syslog level", [](BwrapState& s, BwrapValues) { s.invocation.level_prefix = true; }},
    {"--unshare-all", "", "all the namespaces below", [](BwrapState& s, BwrapValues) {
       s.namespaces |= CLONE_NEWIPC | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWUTS | CLONE_NEWCGROUP;
       s.invocation.user_namespace_is_optional = true; }},
    {"--share-net", "", "keep the host's network after all", [](BwrapState& s, BwrapValues) { s.namespaces &= ~CLONE_NEWNET; }},
    {"--unshare-user", "", "a new user namespace", unshare_option<CLONE_NEWUSER>},
    {"--unshare-user-try", "", "the same, where permitted", [](BwrapState& s, BwrapValues) { s.invocation.user_namespace_is_optional = true; }},
    {"--unshare-ipc", "", "a new ipc namespace", unshare_option<CLONE_NEWIPC>},
    {"--unshare-pid", "", "a new pid namespace", unshare_option<CLONE_NEWPID>},
    {"--unshare-net", "", "a new network namespace", unshare_option<CLONE_NEWNET>},
    {"--unshare-uts", "", "a new uts namespace", unshare_option<CLONE_NEWUTS>},
    {"--unshare-cgroup", "", "a new cgroup namespace", unshare_option<CLONE_NEWCGROUP>},
    {"--unshare-cgroup-try", "", "the same", unshare_option<CLONE_NEWCGROUP>},
    {"--userns", "FD", "join this user namespace", fd_option<&Invocation::user_namespace>},
    {"--userns2", "FD", "join this one after set-up", command_fd_option<&Command::final_user_namespace>},
    {"--disable-userns", "", "forbid further user namespaces", switch_option<&Command::disable_user_namespaces>},
    {"--assert-userns-disabled", "", "fail unless they are forbidden", switch_option<&Command::expect_no_user_namespaces>},
    {"--pidns", "FD", "join this pid namespace", fd_option<&Invocation::pid_namespace>},
    {"--uid", "UID", "the user id inside", [](BwrapState& s, BwrapValues v) { s.set_once(s.uid, {}, std::optional(number_of<uid_t>(v[0], "uid"))); }},
    {"--gid", "GID", "the group id inside", [](BwrapState& s, BwrapValues v) { s.set_once(s.gid, {}, std::optional(number_of<gid_t>(v[0], "gid"))); }},
    {"--hostname", "NAME", "the host name inside", [](BwrapState& s, BwrapValues v) { s.set_once(s.command.hostname, {}, std::optional(v[0])); }},
    {"--chdir", "DIR", "the working directory", [](BwrapState& s, BwrapValues v) { s.set_once(s.directory, {}, std::optional(v[0])); }},
    {"--clearenv", "", "drop every variable", [](BwrapState& s, BwrapValues) { s.command.environment.clear(); }},
    {"--setenv", "VAR VALUE", "set a variable", [](BwrapState& s, BwrapValues v) {
       unset_variable(s, v[0]);
       s.command.environment.push_back(sys::format("{}={}", v[0], v[1])); }},
    {"--unsetenv", "VAR", "drop a variable", [](BwrapState& s, BwrapValues v) { unset_variable(s, v[0]); }},
    {"--lock-file", "DEST", "hold a shared lock on DEST", [](BwrapState& s, BwrapValues v) { s.command.lock_files.push_back(v[0]); }},
    {"--sync-fd", "FD", "hold FD open until the end", [](BwrapState& s, BwrapValues v) { s.command.sync_fds.push_back(fd_of(v[0])); }},
    {"--bind", "SRC DEST", "show the host's SRC at DEST", bind_option<false, false, false>},
    {"--bind-try", "SRC DEST", "the same, if SRC exists", bind_option<false, false, true>},
    {"--dev-bind", "SRC DEST", "a bind with working devices", bind_option<false, true, false>},
    {"--dev-bind-try", "SRC DEST", "the same, if SRC exists", bind_option<false, true, true>},
    {"--ro-bind", "SRC DEST", "a read-only bind", bind_option<true, false, false>},
    {"--ro-bind-try", "SRC DEST", "the same, if SRC exists", bind_option<true, false, true>},
    {"--bind-fd", "FD DEST", "bind an open file or directory", bind_fd_option<false>},
    {"--ro-bind-fd", "FD DEST", "the same, read-only", bind_fd_option<true>},
    {"--remount-ro", "DEST", "make that one mount read-only", [](BwrapState& s, BwrapValues v) { s.view.add({.kind = Kind::remount, .read_only = true}, v[0]); }},
    {"--overlay-src", "SRC", "a layer of the next overlay, bottom first", [](BwrapState& s, BwrapValues v) { s.view.next_layers.push_back(source_path(v[0])); }},
    {"--overlay", "RWSRC WORKDIR DEST", "an overlay that writes to RWSRC", [](BwrapState& s, BwrapValues v) {
       s.view.overlay({.source = source_path(v[0]), .work = source_path(v[1])}, v[2], 1, s.option); }},
    {"--tmp-overlay", "DEST", "an overlay that writes to memory", [](BwrapState& s, BwrapValues v) { s.view.overlay({.temporary = true}, v[0], 1, s.option); }},
    {"--ro-overlay", "DEST", "a read-only overlay", [](BwrapState& s, BwrapValues v) { s.view.overlay({}, v[0], 2, s.option); }},
    {"--exec-label", "LABEL", "the command's SELinux label", [](BwrapState& s, BwrapValues v) { s.command.exec_label = label_of(v[0]); }},
    {"--file-label", "LABEL", "the SELinux label of each tmpfs", [](BwrapState& s, BwrapValues v) { s.file_label = label_of(v[0]); }},
    {"--proc", "DEST", "a procfs", [](BwrapState& s, BwrapValues v) { s.view.add({.kind = Kind::proc}, v[0]); }},
    {"--dev", "DEST", "a minimal /dev", [](BwrapState& s, BwrapValues v) { s.view.dev(v[0]); }},
    {"--tmpfs", "DEST", "an empty tmpfs", [](BwrapState& s, BwrapValues v) { s.view.tmpfs(v[0]); }},
    {"--mqueue", "DEST", "the message queues", [](BwrapState& s, BwrapValues v) { s.view.add({.kind = Kind::mqueue}, v[0]); }},
    {"--dir", "DEST", "a directory", [](BwrapState& s, BwrapValues v) { s.view.add_with_mode({.kind = Kind::directory}, v[0], 0755); }},
    {"--file", "FD DEST", "write FD's data to DEST", data_option<Kind::file, false>},
    {"--bind-data", "FD DEST", "mount FD's data on DEST", data_option<Kind::data, false>},
    {"--ro-bind-data", "FD DEST", "the same, read-only", data_option<Kind::data, true>},
    {"--symlink", "SRC DEST", "a link at DEST to SRC", [](BwrapState& s, BwrapValues v) { s.view.add({.kind = Kind::symlink, .content = v[0]}, v[1]); }},
    {"--seccomp", "FD", "load this compiled filter", [](BwrapState& s, BwrapValues v) { add_filter(s, v[0], true); }},
    {"--add-seccomp-fd", "FD", "the same, repeatable", [](BwrapState& s, BwrapValues v) { add_filter(s, v[0], false); }},
    {"--block-fd", "FD", "wait for input before the command", command_fd_option<&Command::block_fd>},
    {"--userns-block-fd", "FD", "wait for input while the caller maps ids", fd_option<&Invocation::map_block_fd>},
    {"--info-fd", "FD", "get the pid and namespaces as JSON", fd_option<&Invocation::info_fd>},
    {"--json-status-fd", "FD", "get those, and the exit code, as JSON lines", fd_option<&Invocation::status_fd>},
    {"--new-session", "", "leave the terminal's session", switch_option<&Command::new_session>},
    {"--die-with-parent", "", "be killed when the caller dies", switch_option<&Command::die_with_parent>},
    {"--as-pid-1", "", "run the command as pid 1, with no reaper", [](BwrapState& s, BwrapValues) { s.as_pid_1 = true; }},
    {"--cap-add", "CAP", "keep a capability", [](BwrapState& s, BwrapValues v) { s.command.capabilities |= capability_bits(v[0]); }},
    {"--cap-drop", "CAP", "drop a capability", [](BwrapState& s, BwrapValues v) { s.command.capabilities &= ~capability_bits(v[0]); }},
    {"--perms", "OCTAL", "the mode of the next file or directory", [](BwrapState& s, BwrapValues v) {
       if (s.view.next_mode) throw sys::Error("--perms given twice for the same action");
       s.view.next_mode = mode_of(s, v[0]); }},
    {"--size", "BYTES", "the size of the next tmpfs", [](BwrapState& s, BwrapValues v) {
       if (s.view.next_size) throw sys::Error("--size given twice for the same action");
       const uint64_t size = sys::parse_number<uint64_t>(v[0]).value_or(0);
       if (size == 0) throw sys::Error("--size takes a non-zero number of bytes");
       if (size > INT64_MAX) throw sys::Error(sys::format("--size (for tmpfs) is limited to {}", INT64_MAX));
       s.view.next_size = size; }},
    {"--chmod", "OCTAL PATH", "change an existing path's mode", [](BwrapState& s, BwrapValues v) { s.view.add({.kind = Kind::chmod, .mode = mode_of(s, v[0])}, v[1]); }},
    {"--not-a-security-boundary", "", "accepted, and has no effect", [](BwrapState&, BwrapValues) {}},
  });
  // clang-format on
  return table;
}

void check_pending(const BwrapState& state) {
  const auto among = [&](std::initializer_list<std::string_view> names) {
    return std::ranges::count(names, state.option) > 0;
  };
  const bool sized = among({"--perms", "--size", "--tmpfs"});
  state.view.check_nothing_pending(sized || among({"--dir", "--file", "--bind-data", "--ro-bind-data"}), sized,
                                   among({"--overlay-src", "--overlay", "--tmp-overlay", "--ro-overlay"}));
}

void refuse_empty_paths(const BwrapOption& option, BwrapValues values) {
  const Strings names = sys::split(option.values, ' ');
  for (size_t at = 0; at < values.size(); ++at) {
    if (values[at].empty() &&
        std::ranges::count(std::array{"SRC", "RWSRC", "WORKDIR", "DEST", "DIR", "PATH"}, names[at]) > 0)
      throw sys::Error(sys::format("{} does not take an empty path argument", option.name));
  }
}

// Takes options off the front of `words`, and leaves the command.
void read_options(BwrapState& state, std::deque<std::string>& words, bool from_file, size_t& total) {
  total += words.size();
  if (total > max_arguments) throw sys::Error(sys::format("Exceeded maximum number of arguments {}", max_arguments));
  while (!words.empty() && words.front().starts_with('-') && state.invocation.action == Invocation::Action::run) {
    state.option = std::move(words.front());
    words.pop_front();
    if (state.option == "--") break;
    const auto option = std::ranges::find(options(), state.option, &BwrapOption::name);
    if (option == options().end()) throw sys::Error("Unknown option " + state.option);
    const long count = option->values.empty() ? 0 : std::ranges::count(option->values, ' ') + 1;
    if (std::ssize(words) < count) {
      throw sys::Error(sys::format("{} takes {}", state.option,
                                   std::array{"an argument", "two arguments", "three arguments"}.at(count - 1)));
    }
    const Strings values(words.begin(), words.begin() + count);
    words.erase(words.begin(), words.begin() + count);
    check_pending(state);
    refuse_empty_paths(*option, values);
    if (option->apply != nullptr) {
      option->apply(state, values);
      continue;
    }
    if (from_file) throw sys::Error("--args not supported in arguments file");
    std::deque<std::string> more;
    const std::string data = consume(values[0], "--args data");
    for (size_t at = 0; at < data.size() && more.size() <= max_arguments; at += more.back().size() + 1)
      more.emplace_back(data.c_str() + at);
    read_options(state, more, true, total);
  }
}

void check_combinations(const BwrapState& state, bool asked_for_users) {
  const Invocation& invocation = state.invocation;
  const auto refuse_if = [](bool condition, const std::string& message) {
    if (condition) throw sys::Error(message);
  };
  const bool has_users = (state.namespaces & CLONE_NEWUSER) != 0 || invocation.user_namespace >= 0;
  refuse_if(invocation.map_block_fd >= 0 && !asked_for_users, "--userns-block-fd requires --unshare-user");
  refuse_if(invocation.map_block_fd >= 0 && invocation.info_fd < 0, "--userns-block-fd requires --info-fd");
  refuse_if(invocation.user_namespace >= 0 && asked_for_users, "--userns is not compatible with --unshare-user");
  refuse_if(invocation.user_namespace >= 0 && invocation.user_namespace_is_optional,
            "--userns is not compatible with --unshare-user-try");
  refuse_if(state.command.disable_user_namespaces && !asked_for_users, "--disable-userns requires --unshare-user");
  refuse_if(state.command.disable_user_namespaces && invocation.map_block_fd >= 0,
            "--disable-userns is not compatible with --userns-block-fd");
  refuse_if(!has_users && state.uid.value_or(::getuid()) != ::getuid(),
            "Specifying --uid requires --unshare-user or --userns");
  refuse_if(!has_users && state.gid.value_or(::getgid()) != ::getgid(),
            "Specifying --gid requires --unshare-user or --userns");
  refuse_if(state.command.hostname && (state.namespaces & CLONE_NEWUTS) == 0,
            "Specifying --hostname requires --unshare-uts");
  refuse_if(state.as_pid_1 && (state.namespaces & CLONE_NEWPID) == 0, "Specifying --as-pid-1 requires --unshare-pid");
  refuse_if(state.as_pid_1 && !state.command.lock_files.empty(),
            "Specifying --as-pid-1 and --lock-file is not permitted");
}

void complete_command(BwrapState& state, const std::deque<std::string>& words) {
  plan::DirectCommand& command = state.command;
  const Invocation& invocation = state.invocation;
  command.program = words.front();
  command.arguments.assign(words.begin(), words.end());
  command.arguments[0] = state.argv0.value_or(command.program);
  command.must_enter_first = state.directory.has_value();
  const std::unique_ptr<char, void (*)(void*)> here(::get_current_dir_name(), std::free);
  command.directories = {state.directory.value_or(here ? here.get() : "")};
  for (const auto& entry : command.environment) {
    if (entry.starts_with("HOME=")) command.directories.push_back(entry.substr(5));
  }
  command.ids_mapped_by_caller = invocation.map_block_fd >= 0;
  command.needs_reaper = !state.as_pid_1 && ((state.namespaces & CLONE_NEWPID) != 0 || !command.lock_files.empty() ||
                                             !command.sync_fds.empty());
  command.close_fds.insert(command.close_fds.end(),
                           {invocation.info_fd, invocation.status_fd, invocation.map_block_fd});
}

}  // namespace

void translate(Strings words, Invocation& into) {
  BwrapState state{
      .invocation = into,
      .command = {.environment = sys::whole_environment(), .capabilities = ::getuid() == 0 ? UINT64_MAX : 0}};
  std::deque<std::string> rest(std::make_move_iterator(words.begin()), std::make_move_iterator(words.end()));
  size_t total = 0;
  read_options(state, rest, false, total);
  if (into.action != Invocation::Action::run) return;
  state.view.check_nothing_pending(false, false, false);

  const bool asked_for_users = (state.namespaces & CLONE_NEWUSER) != 0;
  if ((::getuid() != 0 || into.user_namespace_is_optional) && into.user_namespace < 0)
    state.namespaces |= CLONE_NEWUSER;
  check_combinations(state, asked_for_users);
  into.user_namespace_is_optional &= !asked_for_users && ::getuid() == 0;
  if (rest.empty()) {
    into.action = Invocation::Action::usage_error;
    return;
  }
  complete_command(state, rest);
  plan::Plan& plan = into.plan;
  plan.process = {.namespaces = state.namespaces | CLONE_NEWNS,
                  .uid = state.uid.value_or(::getuid()),
                  .gid = state.gid.value_or(::getgid())};
  plan.network.isolated = (state.namespaces & CLONE_NEWNET) != 0;
  plan.view = state.view.finish((state.namespaces & CLONE_NEWPID) != 0 || into.pid_namespace >= 0);
  plan.view.file_label = state.file_label;
  if (into.user_namespace >= 0 && (state.uid || state.gid)) state.command.switches_ids = true;
  plan.direct = std::move(state.command);
}

std::string usage(const std::string& program) {
  std::string text = sys::format("usage: {} [OPTIONS...] [--] COMMAND [ARGS...]\n\n", program);
  for (const auto& option : options()) {
    std::string line = sys::format("    {} {}", option.name, option.values);
    line.resize(std::max<size_t>(line.size() + 1, 34), ' ');
    text += sys::format("{}{}\n", line, option.help);
  }
  return text + "\nThis is hutch-bwrap " HUTCH_VERSION ", which takes bubblewrap's command line.\n";
}

}  // namespace hutch::bwrap
