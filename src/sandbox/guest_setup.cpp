#include "sandbox/guest_setup.h"

#include <dirent.h>
#include <sched.h>
#include <sys/utsname.h>

#include <algorithm>

#include "sandbox/accounts.h"
#include "sys/error.h"
#include "sys/files.h"
#include "sys/walk.h"

namespace hutch::sandbox {
namespace {

// The image's, or else the one that is to be added.
Account guest_account() {
  const std::string name(plan::guest_name);
  if (auto known = find_account(name)) return *std::move(known);
  const AccountNames users = read_account_names("/etc/passwd");
  const AccountNames groups = read_account_names("/etc/group");
  uid_t id = 1000;
  while (users.contains(id) || groups.contains(id)) ++id;
  const auto group = std::ranges::find(groups, name, &AccountNames::value_type::second);
  return {name, id, group == groups.end() ? id : group->first, "/home/" + name,
          ::access("/bin/bash", X_OK) == 0 ? "/bin/bash" : "/bin/sh"};
}

void append_lines(const std::string& file, const std::string& present, const std::string& lines) {
  sys::write_all(sys::open_file(file, O_WRONLY | O_CREAT | O_APPEND | O_NONBLOCK, 0644).get(),
                 (present.ends_with('\n') ? "" : "\n") + lines);
}

// False if the file has an entry of that name.
bool add_entry(const std::string& file, const std::string& line) {
  const std::string text = "\n" + (sys::try_lstat(file) ? sys::read_file(file) : "");
  if (text.find("\n" + line.substr(0, line.find(':') + 1)) != std::string::npos) return false;
  append_lines(file, text, line + "\n");
  return true;
}

bool add_account(const Account& account) {
  sys::make_directories("/etc", 0755);
  if (!add_entry("/etc/passwd",
                 sys::format("{}:x:{}:{}::{}:{}", account.name, account.uid, account.gid, account.home, account.shell)))
    return false;
  add_entry("/etc/group", sys::format("{}:x:{}:", account.name, account.gid));
  if (sys::try_lstat("/etc/shadow")) add_entry("/etc/shadow", account.name + ":*:::::::");
  if (sys::try_lstat("/etc/gshadow")) add_entry("/etc/gshadow", account.name + ":*::");
  return true;
}

// False if something is there.
bool add_folder(const std::string& path, mode_t mode) {
  if (sys::try_lstat(path)) return false;
  sys::make_directories(sys::parent_path(path), 0755);
  sys::must("create " + path, ::mkdir, path.c_str(), mode);
  return true;
}

void open_to_all(const std::string& folder) {
  const auto status = sys::try_lstat(folder);
  if (status && S_ISDIR(status->st_mode) && (status->st_mode & 07777) != 01777)
    sys::must("change the mode of " + folder, ::chmod, folder.c_str(), 01777);
}

void copy_skeleton(const std::string& home) {
  for (const auto& entry : sys::try_list_directory("/etc/skel")) {
    if (entry.type != DT_REG) continue;
    sys::write_all(sys::open_file(sys::join_path(home, entry.name), O_WRONLY | O_CREAT | O_EXCL, 0644).get(),
                   sys::read_file("/etc/skel/" + entry.name));
  }
}

// Root's files become the user's: all of a new home, and otherwise only the folders that hutch made for its mounts and
// the state that a profile keeps there. What else is mounted is the host's.
void hand_over_home(const Account& user, const plan::View& view, bool is_new) {
  const sys::Path home(user.home);
  const auto visit = [&](const sys::Found& found) {
    const sys::Path path(found.path);
    bool is_wanted = is_new || path == home;
    for (const auto& step : view.steps) {
      if (!step.target.is_within(home)) continue;
      const bool is_state = step.purpose == plan::Purpose::state && !step.read_only;
      if (step.target == path && !is_state) return false;
      is_wanted |= step.target.is_within(path) || (is_state && path.is_within(step.target));
    }
    if (is_wanted && found.status.st_uid == 0)
      sys::attempt(::fchownat, found.parent, found.name.c_str(), user.uid, user.gid, AT_SYMLINK_NOFOLLOW);
    return is_wanted;
  };
  sys::Walker{.visit = visit, .miss = [](const std::string&, bool) {}}.walk(AT_FDCWD, home, home);
}

void set_up_accounts(const plan::Plan& plan) {
  const Account user = guest_account();
  add_account({.name = "root", .home = "/root", .shell = user.shell});
  const bool is_new = add_account(user);
  add_folder("/root", 0700);
  if (!user.home.starts_with("/home/")) return;  // An account of the image's may have / or /nonexistent.
  const bool has_new_home = add_folder(user.home, 0755);
  if (has_new_home) copy_skeleton(user.home);
  if (!plan.process.other_ids) return;
  hand_over_home(user, plan.view, is_new || has_new_home);
  if (plan.containers) sys::attempt(::lchown, plan.containers->socket.c_str(), user.uid, user.gid);
}

void name_own_addresses() {
  utsname system{};
  sys::must("get the host's name", ::uname, &system);
  const std::string text = "\n" + sys::try_read_file("/etc/hosts").value_or("");
  std::string more;
  for (const auto& line : Strings{"127.0.0.1 localhost\n", "::1 localhost ip6-localhost\n",
                                  sys::format("127.0.1.1 {}\n", static_cast<const char*>(system.nodename))}) {
    if (text.find("\n" + line) == std::string::npos) more += line;
  }
  if (!more.empty()) append_lines("/etc/hosts", text, more);
}

// For commands that bring a PATH of their own, or name the real one. No setuid program works here.
void link_to_sudo() {
  const std::string stand_in(plan::sudo_program);
  const auto real = sys::try_lstat("/usr/bin/sudo");
  if (real && (real->st_mode & S_ISUID) != 0) ::unlink("/usr/bin/sudo");
  for (const char* path : {"/usr/bin/sudo", "/usr/local/bin/sudo"}) sys::attempt(::symlink, stand_in.c_str(), path);
}

}  // namespace

sys::Fd make_guest_namespace(const plan::ProcessPlan& process) {
  // An exec killer is the one program that runs without the filter that keeps root out of there.
  if (process.guest != plan::Guest::machine || process.other_ids || !process.killer.empty()) return {};
  const Account user = guest_account();
  sys::Fd handle;
  sys::run_in_borrowed_process([&] {
    sys::must({"create namespaces", sys::Fault::namespaces}, ::unshare, CLONE_NEWUSER);
    sys::map_identity(sys::open_file("/proc/self", O_PATH).get(), user.uid, user.gid, 0, 0);
    handle = sys::open_file("/proc/self/ns/user", O_RDONLY);
  });
  return handle;
}

Strings set_up_guest(const plan::Plan& plan) {
  if (plan.process.guest == plan::Guest::none) return {};
  const bool is_machine = plan.process.guest == plan::Guest::machine;
  Strings faults;
  const auto try_to = [&](const std::function<void()>& work) {
    try {
      work();
    } catch (const sys::Error& error) {
      faults.emplace_back(error.what());
    }
  };
  const mode_t mask = ::umask(0);
  for (const char* folder : {"/tmp", "/var/tmp"}) {
    const auto mount = std::ranges::find(plan.view.steps, sys::Path(folder), &plan::MountStep::target);
    if (mount != plan.view.steps.end() ? mount->purpose != plan::Purpose::state : !is_machine) continue;
    try_to([&] {
      if (!add_folder(folder, 01777)) open_to_all(folder);
    });
  }
  if (is_machine) {
    try_to([&] { set_up_accounts(plan); });
    try_to(name_own_addresses);
    try_to([] { add_folder("/code", 0777); });
    try_to([] { add_folder("/run/lock", 01777); });
    link_to_sudo();
  }
  ::umask(is_machine ? 022 : mask);  // Its users must be able to read what root installs.
  return faults;
}

}  // namespace hutch::sandbox
