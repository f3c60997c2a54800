#include "sandbox/direct.h"

#include <linux/securebits.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>

#include "sys/error.h"
#include "sys/files.h"
#include "sys/seccomp.h"

namespace hutch::sandbox {
namespace {

std::string enter_directory(const plan::DirectCommand& command) {
  for (const auto& directory : command.directories) {
    if (::chdir(directory.c_str()) == 0) return directory;
    if (command.must_enter_first) sys::fail("chdir to " + directory);
  }
  return "/";
}

void finish_confinement(const plan::DirectCommand& command) {
  if (command.die_with_parent) sys::must("arm the parent-death signal", ::prctl, PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
  for (const auto& program : command.filters)
    sys::load_filter({reinterpret_cast<const sock_filter*>(program.data()), program.size() / sizeof(sock_filter)});
}

[[noreturn]] void become_command(const plan::DirectCommand& command, const std::string& directory) {
  Strings environment = command.environment;
  const auto known = std::ranges::find_if(environment, [](const auto& entry) { return entry.starts_with("PWD="); });
  (known != environment.end() ? *known : environment.emplace_back()) = "PWD=" + directory;
  std::vector<char*> variables = sys::c_strings(environment);
  const std::vector<char*> arguments = sys::c_strings(command.arguments);
  environ = variables.data();  // execvp searches this PATH.
  if (command.needs_reaper) std::ranges::for_each(command.sync_fds, ::close);
  finish_confinement(command);
  ::execvp(command.program.c_str(), arguments.data());
  sys::fail({"execvp " + command.program, sys::Fault::exec});
}

int reap_all(const plan::DirectCommand& command, pid_t first, const ipc::InitChannel& supervisor,
             std::vector<int> keep) {
  keep.push_back(supervisor.fd());
  for (const int fd : command.sync_fds) keep.push_back(fd);
  sys::close_others(std::move(keep));
  finish_confinement(command);
  int result = 1;
  int status = 0;
  for (pid_t pid = 0; (pid = sys::attempt(::waitpid, -1, &status, 0)) != -1;) {
    if (pid != first) continue;
    result = sys::shell_status(status);
    supervisor.send(ipc::Exited{status});
  }
  return result;
}

}  // namespace

void settle_namespaces(const plan::Plan& plan, int self) {
  const plan::DirectCommand& command = plan.direct.value();
  if (command.hostname) {
    sys::must("set hostname to " + *command.hostname, ::sethostname, command.hostname->data(),
              command.hostname->size());
  }
  if (command.switches_ids) {
    sys::must("keep capabilities", ::prctl, PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP, 0, 0, 0);
    sys::must("switch to the gid", ::setgid, plan.process.gid);
    sys::must("switch to the uid", ::setuid, plan.process.uid);
    sys::must("reset the secure bits", ::prctl, PR_SET_SECUREBITS, 0, 0, 0, 0);
  }
  if (command.final_user_namespace >= 0) {
    sys::must("join the second user namespace", ::setns, command.final_user_namespace, CLONE_NEWUSER);
    ::close(command.final_user_namespace);
  }
  if (command.disable_user_namespaces) {
    // One more is allowed, and we take it; from in there the limit can't be raised.
    sys::write_to("../sys/user/max_user_namespaces", "1", self);
    sys::must("create a user namespace", ::unshare, CLONE_NEWUSER);
    sys::map_identity(self, plan.process.uid, plan.process.gid, plan.process.uid, plan.process.gid);
  }
  if ((command.disable_user_namespaces || command.expect_no_user_namespaces) && ::unshare(CLONE_NEWUSER) == 0) {
    throw sys::Error("creation of new user namespaces was not disabled as requested");
  }
}

int run_direct(const plan::DirectCommand& command, const ipc::InitChannel& supervisor, sys::Fd self) {
  if (const sys::Fd block(command.block_fd); block) {
    char byte = 0;
    sys::attempt(::read, block.get(), &byte, 1);
  }
  const std::string directory = enter_directory(command);
  if (command.new_session) sys::must("start a session", ::setsid);
  if (!command.exec_label.empty()) sys::write_to("attr/exec", command.exec_label, self.get());
  self.reset();
  if (!command.needs_reaper) become_command(command, directory);

  std::vector<sys::Fd> locks;
  for (const auto& path : command.lock_files) {
    struct flock whole{.l_type = F_RDLCK};
    sys::must("lock " + path, ::fcntl, locks.emplace_back(sys::open_file(path, O_RDONLY)).get(), F_SETLK, &whole);
  }
  const pid_t first = sys::must("start the command", ::fork);
  if (first == 0) become_command(command, directory);
  return reap_all(command, first, supervisor, sys::numbers_of(locks));
}

}  // namespace hutch::sandbox
