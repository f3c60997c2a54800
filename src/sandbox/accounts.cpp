#include "sandbox/accounts.h"

#include <grp.h>
#include <pwd.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <cstdio>
#include <memory>

#include "sys/error.h"
#include "sys/files.h"

namespace hutch::sandbox {

AccountNames read_account_names(const std::string& file) {
  AccountNames names;
  for (const auto& line : sys::split(sys::try_read_file(file).value_or(""), '\n')) {
    const Strings fields = sys::split(line, ':');
    if (const auto id = fields.size() > 2 ? sys::parse_number<uint32_t>(fields[2]) : std::nullopt)
      names.emplace(*id, fields[0]);
  }
  return names;
}

plan::ProcessPlan become_user(plan::ProcessPlan process, const std::string& name) {
  if (name.empty()) return process;
  std::string text = sys::try_read_file("/etc/passwd").value_or("\n");
  const std::unique_ptr<FILE, int (*)(FILE*)> file(::fmemopen(text.data(), text.size(), "r"), std::fclose);
  const passwd* user = file ? ::fgetpwent(file.get()) : nullptr;
  while (user != nullptr && user->pw_name != name) user = ::fgetpwent(file.get());
  if (user != nullptr && user->pw_uid == ::getuid()) return process;
  if (!process.other_ids) {
    throw sys::Error(sys::format("the sandbox has one user, who is not {}; for others, it needs an image with "
                                 "process.root, and subordinate ids",
                                 name),
                     EPERM);
  }
  if (user == nullptr)
    throw sys::Error(sys::format("the sandbox has no user named {}; add it with useradd", name), EPERM);
  const std::string action = "become " + name;
  sys::must(action, ::setgroups, 1, &user->pw_gid);
  sys::must(action, ::setgid, user->pw_gid);
  sys::must(action, ::setuid, user->pw_uid);
  sys::must(action, ::prctl, PR_SET_DUMPABLE, 0, 0, 0, 0);  // The change has reset it.
  for (auto& variable : process.environment) {
    if (variable.name == "HOME") variable.value = user->pw_dir;
    if (variable.name == "USER") variable.value = name;
  }
  process.directory = sys::Path(::access(user->pw_dir, X_OK) == 0 ? user->pw_dir : "/");
  return process;
}

}  // namespace hutch::sandbox
