#include "sandbox/accounts.h"

#include <grp.h>
#include <pwd.h>
#include <sched.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <memory>

#include "ipc/messages.h"
#include "sandbox/privileges.h"
#include "sys/error.h"
#include "sys/files.h"

namespace hutch::sandbox {
namespace {

// From a copy, since the file could be a FIFO. `next` is fgetpwent or fgetgrent.
void each_entry_of(const std::string& path, auto next, const auto& visit) {
  std::string text = sys::try_read_file(path).value_or("") + "\n";
  const std::unique_ptr<FILE, int (*)(FILE*)> file(::fmemopen(text.data(), text.size(), "r"), std::fclose);
  while (const auto* entry = file ? next(file.get()) : nullptr) visit(*entry);
}

std::string text_or(const char* text, const std::string& fallback) {
  return text != nullptr && *text != '\0' ? text : fallback;
}

gid_t group_named(const std::string& name) {
  for (const auto& [id, known] : read_account_names("/etc/group")) {
    if (known == name) return id;
  }
  if (const auto number = sys::parse_number<gid_t>(name)) return *number;
  throw sys::Error(sys::format("the sandbox has no group named {}; add it with groupadd", name), EPERM);
}

void take_ids(const Account& account) {
  const std::string action = "become " + account.name;
  std::vector<gid_t> groups;
  for (const auto& group : groups_of(account)) groups.push_back(group.first);
  sys::must(action, ::setgroups, groups.size(), groups.data());
  sys::must(action, ::setgid, account.gid);
  sys::must(action, ::setuid, account.uid);
}

// There is one id, which only looks like another.
void feign_ids(const plan::ProcessPlan& process, const Account& account) {
  if (process.guest_namespace < 0) return;
  if (account.uid != 0) {
    sys::must("become " + account.name, ::setns, process.guest_namespace, CLONE_NEWUSER);
    drop_privileges();
  }
  if (process.filter == plan::SyscallFilter::standard) sys::load_filter(sys::fixed_namespaces_filter());
}

void set_variable(plan::ProcessPlan& process, const std::string& name, const std::string& value) {
  std::erase_if(process.environment, [&](const plan::Variable& variable) { return variable.name == name; });
  process.environment.push_back({.name = name, .value = value});
}

}  // namespace

AccountNames read_account_names(const std::string& file) {
  AccountNames names;
  if (file == "/etc/group") {
    each_entry_of(file, ::fgetgrent, [&](const group& entry) { names.emplace(entry.gr_gid, entry.gr_name); });
  } else {
    each_entry_of(file, ::fgetpwent, [&](const passwd& entry) { names.emplace(entry.pw_uid, entry.pw_name); });
  }
  return names;
}

std::optional<Account> find_account(const std::string& name) {
  const auto number = sys::parse_number<uid_t>(name);
  std::optional<Account> found;
  each_entry_of("/etc/passwd", ::fgetpwent, [&](const passwd& entry) {
    if (!found && (entry.pw_name == name || entry.pw_uid == number)) {
      found = {entry.pw_name, entry.pw_uid, entry.pw_gid, text_or(entry.pw_dir, "/"),
               text_or(entry.pw_shell, "/bin/sh")};
    }
  });
  if (!found && (name == "root" || number == 0U)) return Account{.name = "root", .home = "/root"};
  if (!found && number) return Account{.name = name, .uid = *number};
  return found;
}

AccountNames groups_of(const Account& account) {
  AccountNames groups;
  each_entry_of("/etc/group", ::fgetgrent, [&](const group& entry) {
    bool is_member = entry.gr_gid == account.gid;
    for (char** member = entry.gr_mem; *member != nullptr; ++member) is_member |= *member == account.name;
    if (is_member) groups.emplace(entry.gr_gid, entry.gr_name);
  });
  groups.try_emplace(account.gid);
  return groups;
}

plan::ProcessPlan become_user(plan::ProcessPlan process, const std::string& name) {
  const bool is_machine = process.guest == plan::Guest::machine;
  if (!is_machine && (name.empty() || name == plan::guest_name)) return process;
  const size_t colon = name.find(':');
  const std::string user = name.empty() ? std::string(plan::guest_name) : name.substr(0, colon);
  std::optional<Account> account = find_account(user);
  if (!is_machine && account && account->uid == ::getuid()) return process;
  if (!is_machine && !process.other_ids) {
    throw sys::Error(
        sys::format(
            "the sandbox has one user, who is not {}; for others, use a template with an image and process.root", user),
        EPERM);
  }
  if (!account) throw sys::Error(sys::format("{}{}; add it with useradd", ipc::unknown_user, user), EPERM);
  if (colon != std::string::npos) account->gid = group_named(name.substr(colon + 1));
  process.other_ids ? take_ids(*account) : feign_ids(process, *account);
  sys::must("become " + user, ::prctl, PR_SET_DUMPABLE, 0, 0, 0, 0);  // The change has reset it.
  set_variable(process, "HOME", account->home);
  set_variable(process, "USER", account->name);
  set_variable(process, "LOGNAME", account->name);
  if (!process.directory.empty())
    process.directory = sys::Path(::access(account->home.c_str(), X_OK) == 0 ? account->home : "/");
  return process;
}

}  // namespace hutch::sandbox
